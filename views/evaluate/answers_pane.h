#pragma once

#include "evaluate/evaluation_pane.h"
#include "evaluate/headline.h"

class QListWidget;

namespace ws {

class Table;

/// The figures of a classifier or an embedding model, over the examples whose answers changed.
class AnswersPane : public EvaluationPane {
public:
    AnswersPane();

    /// A run's results so far.
    struct Answers;

protected:
    Work prepare(const EvaluationInputs& inputs) override;
    const char* changeIn(const EvaluationInputs& now) const override;

private:
    void adopt(std::shared_ptr<const Answers> answers, const OtherSide& side);
    void showFigures(const std::string& otherTitle);
    void showPictures();
    void showExample(size_t example);

    std::shared_ptr<const Answers> answers_;
    Headline original_;
    Headline edited_;
    Headline divergence_;
    Headline agreement_;
    Headline cosine_;
    QLabel* heading_;
    QListWidget* pictures_;
    Table* table_;
    QLabel* chosen_;
};

} // namespace ws
