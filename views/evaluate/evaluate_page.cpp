#include "evaluate/evaluate_page.h"

#include "common/progress_strip.h"
#include "common/widgets.h"
#include "evaluate/answers_pane.h"
#include "evaluate/continuation_pane.h"
#include "evaluate/evaluate_form.h"
#include "evaluate/perplexity_pane.h"
#include "evaluate/sensitivity_pane.h"
#include "evaluate/sweep_pane.h"
#include "export/refusals.h"
#include "inference/encoders/encoder_network.h"
#include "inference/evaluation/evaluate.h"

#include <QButtonGroup>
#include <QCoreApplication>
#include <QStackedLayout>
#include <QStatusTipEvent>

namespace ws {

EvaluatePage::EvaluatePage(Document& document)
    : document_(document), form_(new EvaluateForm(document)),
      panes_{new PerplexityPane, new ContinuationPane, new AnswersPane, new SweepPane(document),
             new SensitivityPane(document)},
      paneStack_(new QStackedLayout), content_(new QWidget), checker_(document.workspace(), Priority::Interactive),
      runner_(document.workspace(), Priority::Background) {
    QVBoxLayout* column = makeColumn({makeBar(), paneStack_}, 0);
    column->setStretch(1, 1);
    content_->setLayout(makeRow({form_, column}, 0));
    setLayout(makeColumn({content_, makeRefusal()}, 0));
    for (EvaluationPane* pane : panes_) {
        paneStack_->addWidget(pane);
        connect(pane, &EvaluationPane::runWanted, this, &EvaluatePage::start);
        connect(pane, &EvaluationPane::optionsChanged, this, &EvaluatePage::followInputs);
        connect(pane, &EvaluationPane::recipeWanted, this, &EvaluatePage::recipeWanted);
    }
    connect(form_, &EvaluateForm::changed, this, &EvaluatePage::followInputs);
    connect(form_, &EvaluateForm::runWanted, this, &EvaluatePage::start);
    connect(&document, &Document::modelOpened, this, &EvaluatePage::checkModel);
    connect(&runner_, &Worker::busyChanged, this, &EvaluatePage::showRunning);
    connect(&runner_, &Worker::cancelled, this, [this] { running_->stop(); });
    connect(&runner_, &Worker::failed, this, [this](const QString& message) { running_->showFailure(message); });
    showPanesFor(std::nullopt);
    showRunning();
    checkModel();
}

QWidget* EvaluatePage::makeBar() {
    QHBoxLayout* row = makeRow({}, 2, {18, 12, 18, 0});
    tabs_ = new QButtonGroup(this);
    for (EvaluationPane* pane : panes_) {
        QPushButton* tab = makeButton(pane->labels().tab, "", "quiet");
        tab->setObjectName(QString(pane->labels().name) + "Tab");
        tab->setCheckable(true);
        tab->setChecked(pane == panes_.front());
        tabs_->addButton(tab, static_cast<int>(tabs_->buttons().size()));
        row->addWidget(tab);
        connect(tab, &QPushButton::clicked, this, [this, pane] {
            paneStack_->setCurrentWidget(pane);
            showRunning();
            QStatusTipEvent noTip({});
            QCoreApplication::sendEvent(this, &noTip);
        });
    }
    progress_ = new ProgressStrip(runner_, true);
    progress_->setObjectName("evaluateProgress");
    progress_->setMinimumWidth(60);
    progress_->setMaximumWidth(220);
    run_ = makeButton({}, "evaluateRun", "primary");
    run_->setFixedWidth(96);
    run_->setToolTip("Ctrl+Enter");
    connect(run_, &QPushButton::clicked, this, &EvaluatePage::startOrStop);
    row->addStretch(1);
    row->addWidget(progress_, 4);
    row->addSpacing(10);
    row->addWidget(run_);
    auto* bar = new QWidget;
    bar->setLayout(row);
    return bar;
}

QWidget* EvaluatePage::makeRefusal() {
    QLabel* title = makeLabel("This model cannot be evaluated", "title");
    reason_ = makeParagraph();
    reason_->setObjectName("evaluateRefusal");
    reason_->setFixedWidth(520);
    QLabel* rest = makeLabel("The other pages work as usual.", "caption");
    for (QLabel* label : {title, reason_, rest}) {
        label->setAlignment(Qt::AlignCenter);
    }
    refusal_ = new QWidget;
    refusal_->setLayout(
        makeColumn({nullptr, title, makeRow({nullptr, reason_, nullptr}), rest, nullptr}, 8, {0, 0, 0, 60}));
    refusal_->hide();
    return refusal_;
}

void EvaluatePage::checkModel() {
    if (!document_.opened()) {
        return;
    }
    // A running evaluation still reads the previous model.
    runner_.requestStop();
    followInputs();
    isChecking_ = true;
    checker_.run(
        [model = document_.opened()->model](Job& job) {
            const std::string reason = withoutPath(whyNotRunnable(job, *model), *model);
            return std::pair(reason, reason.empty() ? exampleKindOf(*model) : std::nullopt);
        },
        [this](const std::pair<std::string, std::optional<ExampleKind>>& found) {
            const auto& [reason, kind] = found;
            showPanesFor(kind);
            reason_->setText(shown(reason));
            content_->setHidden(!reason.empty());
            refusal_->setHidden(reason.empty());
            isChecking_ = false;
            if (startsOnceChecked_) {
                start();
            }
        });
}

void EvaluatePage::showPanesFor(std::optional<ExampleKind> kind) {
    // Positions in `panes_`.
    constexpr int perplexity = 0;
    constexpr int continuations = 1;
    constexpr int answers = 2;
    form_->setExampleKind(kind);
    tabs_->button(perplexity)->setHidden(kind.has_value());
    tabs_->button(continuations)->setHidden(kind.has_value());
    tabs_->button(answers)->setHidden(!kind);
    if (tabs_->checkedButton()->isHidden()) {
        tabs_->button(kind ? answers : perplexity)->click();
    }
}

EvaluationPane& EvaluatePage::currentPane() const {
    return *panes_[static_cast<size_t>(paneStack_->currentIndex())];
}

void EvaluatePage::startOrStop() {
    if (runner_.isBusy()) {
        runner_.requestStop();
    } else {
        start();
    }
}

void EvaluatePage::start() {
    // The check decides which pane is in sight.
    startsOnceChecked_ = isChecking_;
    if (runner_.isBusy() || isChecking_ || !document_.opened() || form_->isReading() || !refusal_->isHidden()) {
        return;
    }
    running_ = &currentPane();
    // No run is abandoned, so all of a run's results arrive before the signal that it has ended.
    const EvaluationPane::Post post = [this](std::function<void()> show) {
        QMetaObject::invokeMethod(
            &runner_,
            [this, show = std::move(show)] {
                running_->receive(show);
                showParts();
                running_->follow(form_->inputs());
            },
            Qt::QueuedConnection);
    };
    const EvaluationInputs inputs = form_->inputs();
    document_.addInput(inputs.checkpoint.value_or(""));
    document_.addInput(inputs.examplesPath);
    runner_.run(
        [work = running_->begin(inputs), post](Job& job) {
            work(job, post);
            return true;
        },
        [this](bool) { running_->finish(); });
    showParts();
}

void EvaluatePage::showParts() {
    const auto [done, count] = running_->partsDone();
    progress_->setParts(done, count);
}

void EvaluatePage::showRunning() {
    run_->setText(runner_.isBusy() ? "Stop" : currentPane().labels().action);
}

void EvaluatePage::followInputs() {
    if (document_.opened()) {
        const EvaluationInputs now = form_->inputs();
        for (EvaluationPane* pane : panes_) {
            pane->follow(now);
        }
    }
}

bool EvaluatePage::isSettled() const {
    return !checker_.isBusy() && !runner_.isBusy() && form_->isSettled() &&
           std::ranges::all_of(panes_, &EvaluationPane::isSettled);
}

} // namespace ws
