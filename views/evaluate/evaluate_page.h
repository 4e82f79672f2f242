#pragma once

#include "document/document.h"
#include "inference/inputs/examples.h"

#include <QWidget>

class QButtonGroup;
class QLabel;
class QPushButton;
class QStackedLayout;

namespace ws {

class EvaluateForm;
class EvaluationPane;
class ProgressStrip;

/// Evaluates the original and the edited model. One run is active at a time, and only on request.
class EvaluatePage : public QWidget {
    Q_OBJECT

public:
    explicit EvaluatePage(Document& document);

    /// Starts the run of the pane that is in sight, or stops the active one.
    void startOrStop();
    bool isSettled() const;

Q_SIGNALS:
    void recipeWanted();

private:
    QWidget* makeBar();
    QWidget* makeRefusal();
    void checkModel();
    void showPanesFor(std::optional<ExampleKind> kind);
    EvaluationPane& currentPane() const;
    void start();
    void showRunning();
    void showParts();
    void followInputs();

    Document& document_;
    EvaluateForm* form_;
    std::vector<EvaluationPane*> panes_;
    EvaluationPane* running_ = nullptr;
    QButtonGroup* tabs_ = nullptr;
    QStackedLayout* paneStack_;
    QWidget* content_;
    QWidget* refusal_ = nullptr;
    QLabel* reason_ = nullptr;
    ProgressStrip* progress_ = nullptr;
    QPushButton* run_ = nullptr;
    bool isChecking_ = false;
    bool startsOnceChecked_ = false;
    Worker checker_;
    Worker runner_;
};

} // namespace ws
