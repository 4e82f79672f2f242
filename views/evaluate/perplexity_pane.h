#pragma once

#include "evaluate/damage_text.h"
#include "evaluate/evaluation_pane.h"
#include "evaluate/headline.h"

class QPushButton;

namespace ws {

class Picker;

/// The headline figures, over the text coloured by each token's damage.
class PerplexityPane : public EvaluationPane {
public:
    PerplexityPane();

protected:
    Work prepare(const EvaluationInputs& inputs) override;
    const char* changeIn(const EvaluationInputs& now) const override;

private:
    QWidget* makeTextCard();
    void adopt(std::shared_ptr<const MarkedEvaluation> marked, const OtherSide& side);
    void showFigures(const std::string& otherTitle);
    void showText(bool isAnother);
    void showPages();
    TokenMeasure measure() const;

    std::shared_ptr<const MarkedEvaluation> marked_; ///< Null until the run's first results arrive
    Headline original_;
    Headline edited_;
    Headline divergence_;
    Headline agreement_;
    DamageText* text_;
    Picker* measure_;
    QLabel* low_;
    QLabel* high_;
    QWidget* ramp_ = nullptr;
    QPushButton* worst_;
    QPushButton* previous_;
    QPushButton* next_;
    QLabel* page_;
    size_t nextWorst_ = 0;
};

} // namespace ws
