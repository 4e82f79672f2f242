#include "evaluate/evaluation_pane.h"

#include "common/widgets.h"
#include "evaluate/wording.h"

#include <QStyle>

namespace ws {

EvaluationPane::EvaluationPane(Labels labels)
    : labels_(std::move(labels)), error_(new Banner("error", "")), stale_(new Banner("warning", "")),
      warnings_(new Banner("warning", "")), title_(makeLabel({}, "title")), invitation_(new QWidget),
      chip_(makeLabel({}, "chip")), report_(makeParagraph({}, "caption")) {
    for (const auto& [widget, role] : {std::pair<QWidget*, const char*>{error_, "Error"},
                                       {stale_, "Stale"},
                                       {warnings_, "Warnings"},
                                       {chip_, "State"},
                                       {report_, "Report"}}) {
        widget->setObjectName(QString(labels_.name) + role);
    }
    QLabel* text = makeParagraph(labels_.invitation);
    text->setFixedWidth(440);
    text->setAlignment(Qt::AlignCenter);
    title_->setAlignment(Qt::AlignCenter);
    chip_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
    invitation_->setLayout(makeColumn({nullptr, title_, makeRow({nullptr, text, nullptr}), nullptr}, 8, {0, 0, 0, 40}));
}

void EvaluationPane::setParts(QLayout* options, QWidget* results) {
    results_ = results;
    QHBoxLayout* footer = makeRow({chip_, report_}, 10);
    footer->setStretchFactor(report_, 1);
    QVBoxLayout* column = makeColumn({error_, stale_, warnings_, invitation_, results_, footer}, 10, {18, 14, 18, 10});
    if (options != nullptr) {
        column->insertLayout(0, options);
    }
    column->setStretchFactor(invitation_, 1);
    column->setStretchFactor(results_, 1);
    setLayout(column);
    setState(State::Idle);
}

EvaluationPane::Work EvaluationPane::begin(const EvaluationInputs& inputs) {
    runInputs_ = inputs;
    hasResults_ = false;
    isStale_ = false;
    for (Banner* banner : {error_, stale_, warnings_}) {
        banner->setMessage({});
    }
    report_->clear();
    setState(State::Running);
    return prepare(inputs);
}

void EvaluationPane::finish() {
    setState(State::Done);
}

void EvaluationPane::stop() {
    setState(State::Stopped);
}

void EvaluationPane::showFailure(const QString& message) {
    showError(message);
    setState(State::Failed);
}

void EvaluationPane::showError(const QString& message) {
    error_->setMessage(message);
}

void EvaluationPane::showResults(const RunReport& run, std::vector<std::string> warnings, const QString& extent) {
    warnings.insert(warnings.end(), run.warnings.begin(), run.warnings.end());
    warnings_->setMessages(warnings, 3);
    report_->setText(shown(describeRun(run)));
    extent_ = extent;
    hasResults_ = true;
    setState(state_);
}

void EvaluationPane::follow(const EvaluationInputs& now) {
    const char* change = hasResults_ ? changeIn(now) : nullptr;
    isStale_ = change != nullptr;
    stale_->setMessage(isStale_ ? change + QString(" since this run, so these results are stale.") : QString());
    setState(state_);
}

void EvaluationPane::setState(State state) {
    state_ = state;
    title_->setText(isRunning() ? "Running…" : labels_.title);
    invitation_->setHidden(hasResults_);
    results_->setHidden(!hasResults_);
    const bool isPartial = state == State::Stopped || state == State::Failed;
    chip_->setText(isRunning() ? "So far: " + extent_
                   : isPartial ? "Partial: " + extent_
                   : isStale_  ? "Stale"
                               : "Complete");
    const char* tone = isPartial || isStale_ ? "bad" : isRunning() ? "plain" : "good";
    if (chip_->property("tone") != tone) {
        chip_->setProperty("tone", tone);
        chip_->style()->unpolish(chip_);
        chip_->style()->polish(chip_);
    }
    chip_->setHidden(!hasResults_);
    if (hasResults_) {
        refresh();
    }
}

} // namespace ws
