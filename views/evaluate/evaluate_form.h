#pragma once

#include "document/document.h"
#include "edit/evaluation_inputs.h"

#include <QFrame>

class QLabel;
class QLineEdit;
class QPushButton;

namespace ws {

class ExampleSource;
class Picker;
class TextSource;

/// Chooses the text or the examples, the model to compare with, and how the models are run.
class EvaluateForm : public QFrame {
    Q_OBJECT

public:
    explicit EvaluateForm(Document& document);

    /// Empty for a language model, which is evaluated on the text.
    void setExampleKind(std::optional<ExampleKind> kind);
    EvaluationInputs inputs() const;
    bool isReading() const;
    bool isSettled() const { return !isReading() && !deviceLister_.isBusy(); }

Q_SIGNALS:
    void changed();
    void runWanted();

private:
    QLayout* makeOtherSide();
    QLayout* makeSettings();
    void showOtherSide();

    Document& document_;
    std::optional<ExampleKind> exampleKind_;
    TextSource* text_;
    ExampleSource* examples_;
    QPushButton* usesCheckpoint_ = nullptr;
    QLabel* steps_ = nullptr;
    QWidget* checkpointRows_ = nullptr;
    QLineEdit* path_ = nullptr;
    QWidget* contextRow_ = nullptr;
    QLineEdit* context_ = nullptr;
    Picker* device_ = nullptr;
    Picker* precision_ = nullptr;
    Picker* attention_ = nullptr;
    Worker deviceLister_;
};

} // namespace ws
