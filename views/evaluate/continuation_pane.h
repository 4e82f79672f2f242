#pragma once

#include "evaluate/evaluation_pane.h"
#include "inference/evaluation/marked_text.h"

class QLineEdit;
class QSpinBox;

namespace ws {

class ProseView;

/// The two models' continuations of a prompt, side by side.
class ContinuationPane : public EvaluationPane {
public:
    ContinuationPane();

protected:
    bool postsWholeResults() const override { return false; }
    Work prepare(const EvaluationInputs& inputs) override;
    const char* changeIn(const EvaluationInputs& now) const override;
    void refresh() override;

private:
    struct Side {
        QWidget* card;
        QLabel* title;
        QLabel* ending;
        ProseView* text;
        Continuation continuation{};
    };

    static Side makeSide(const char* name, const QString& accessibleName);
    void showTexts();

    QLineEdit* prompt_;
    QSpinBox* length_;
    QLabel* parting_;
    std::array<Side, 2> sides_;
    TokenizerPtr tokenizer_;
    QString ranPrompt_;
    int ranLength_ = 0;
};

} // namespace ws
