#pragma once

#include "document/document.h"
#include "edit/evaluation_inputs.h"

#include <QFrame>

class QLabel;
class QLineEdit;
class QPushButton;

namespace ws {

class Picker;
class TextSource;

/// Chooses the text, the model to compare with, and how the models are run.
class EvaluateForm : public QFrame {
    Q_OBJECT

public:
    explicit EvaluateForm(Document& document);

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
    TextSource* text_;
    QPushButton* usesCheckpoint_ = nullptr;
    QLabel* steps_ = nullptr;
    QWidget* checkpointRows_ = nullptr;
    QLineEdit* path_ = nullptr;
    QLineEdit* context_ = nullptr;
    Picker* device_ = nullptr;
    Picker* attention_ = nullptr;
    Worker deviceLister_;
};

} // namespace ws
