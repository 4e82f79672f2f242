#include "evaluate/evaluation_pane.h"

#include "common/widgets.h"
#include "evaluate/wording.h"

namespace ws {

EvaluationPane::EvaluationPane(Labels labels)
    : labels_(std::move(labels)), error_(new Banner("error", "")), stale_(new Banner("warning", "")),
      warnings_(new Banner("warning", "")), title_(makeLabel({}, "title")), invitation_(new QWidget),
      chip_(makeLabel({}, "chip")), report_(makeParagraph({}, "caption")), otherRun_(makeButton({}, "", "link")) {
    for (const auto& [widget, role] : {std::pair<QWidget*, const char*>{error_, "Error"},
                                       {stale_, "Stale"},
                                       {warnings_, "Warnings"},
                                       {chip_, "State"},
                                       {report_, "Report"},
                                       {otherRun_, "OtherRun"}}) {
        widget->setObjectName(QString(labels_.name) + role);
    }
    connect(otherRun_, &QPushButton::clicked, this, &EvaluationPane::showOtherRun);
    QLabel* text = makeParagraph(labels_.invitation);
    text->setFixedWidth(440);
    text->setAlignment(Qt::AlignCenter);
    title_->setAlignment(Qt::AlignCenter);
    chip_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
    invitation_->setLayout(makeColumn({nullptr, title_, makeRow({nullptr, text, nullptr}), nullptr}, 8, {0, 0, 0, 40}));
}

void EvaluationPane::setParts(QLayout* options, QWidget* results) {
    results_ = results;
    QHBoxLayout* footer = makeRow({chip_, otherRun_, report_}, 10);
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
    if (hasResults_ && postsWholeResults() && (state_ == State::Done || !other_)) {
        other_ = {runInputs_, show_, state_};
    }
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

void EvaluationPane::receive(std::function<void()> show) {
    const int before = resultsShown_;
    show();
    // A post may also be a mere warning.
    if (resultsShown_ != before) {
        show_ = std::move(show);
    }
}

void EvaluationPane::finish() {
    other_.reset();
    setState(State::Done);
}

void EvaluationPane::stop() {
    endEarly(State::Stopped);
}

void EvaluationPane::endEarly(State state) {
    setState(state);
    const auto [done, count] = partsDone();
    if (other_ && (!hasResults_ || (count > 0 && done == 0))) {
        showOtherRun();
        other_.reset();
        setState(state_);
    }
}

void EvaluationPane::showOtherRun() {
    if (const std::optional<Run> other = std::exchange(other_, Run{runInputs_, show_, state_})) {
        runInputs_ = other->inputs;
        state_ = other->state;
        hasResults_ = false;
        receive(other->show);
        Q_EMIT optionsChanged(); // They may be stale.
    }
}

void EvaluationPane::showFailure(const QString& message) {
    showError(message);
    endEarly(State::Failed);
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
    ++resultsShown_;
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
    setTone(*chip_, isPartial || isStale_ ? "bad" : isRunning() ? "plain" : "good");
    otherRun_->setText(isPartial ? "Show the other run" : "Show the unfinished run");
    if (isPartial && other_ && other_->state == State::Done) {
        otherRun_->setText("Show the earlier, complete run");
    }
    otherRun_->setHidden(!other_ || isRunning());
    chip_->setHidden(!hasResults_);
    if (hasResults_) {
        refresh();
    }
}

} // namespace ws
