#include "health/health_page.h"

#include "base/hub/repository.h"
#include "common/progress_strip.h"
#include "common/splitter.h"
#include "common/table.h"
#include "common/theme.h"
#include "common/widgets.h"

#include <QHeaderView>

#include <numeric>

namespace ws {
namespace {

using Findings = std::shared_ptr<const std::vector<Finding>>;

QColor colourOf(Severity severity) {
    const theme::Colours& colours = theme::colours();
    return std::array{colours.error, colours.warning, colours.muted}[static_cast<size_t>(severity)];
}

std::vector<Table::Column> columnsFor(const Findings& findings) {
    const auto at = [findings](size_t item) -> const Finding& { return (*findings)[item]; };
    const auto severity = [at](size_t item) {
        return std::array{"Error", "Warning", "Note"}[static_cast<size_t>(at(item).severity)];
    };
    return {{"Severity", 76, severity, {}, {}, [at](size_t item) { return colourOf(at(item).severity); }},
            {"Tensor", 0, [at](size_t item) { return at(item).tensor; }},
            {"Finding", 0, [at](size_t item) { return at(item).message; }}};
}

std::vector<Table::Column> columnsFor(const std::vector<CheckResult>& results) {
    return {{"Check", 0, [results](size_t item) { return std::string(results[item].title); }},
            {"Found",
             70,
             [results](size_t item) {
                 const CheckResult& result = results[item];
                 return result.findings > 0
                            ? formatCount(result.findings)
                            : std::array{"none", "partial", "not run", "n/a"}[static_cast<size_t>(result.reach.kind)];
             },
             [results](size_t item) { return std::optional(static_cast<double>(results[item].findings)); },
             {},
             [results](size_t item) {
                 const CheckResult& result = results[item];
                 return result.findings > 0                          ? colourOf(result.gravest)
                        : result.reach.kind == CheckReach::Kind::All ? theme::colours().success
                                                                     : theme::colours().muted;
             }}};
}

int64_t countIncomplete(std::span<const CheckResult> results) {
    return std::ranges::count_if(results, &CheckReach::leavesDoubt, &CheckResult::reach);
}

} // namespace

HealthPage::HealthPage(Document& document)
    : document_(document), checker_(document.workspace(), Priority::Background), verdict_(new ElidedLabel("title")),
      severities_{makeButton({}, "showErrors", "quiet"), makeButton({}, "showWarnings", "quiet"),
                  makeButton({}, "showNotes", "quiet")},
      stop_(makeButton({}, "stopCheck")), error_(new Banner("error", "healthError")),
      omissions_(new Banner("muted", "healthOmissions")), table_(new Table("findings", "Findings")),
      checks_(new Table("checks", "Checks")), nothing_(makeLabel({}, "muted")) {
    verdict_->setObjectName("healthVerdict");
    table_->setWordWrap(true);
    table_->verticalHeader()->setDefaultSectionSize(40);
    table_->setStatusTip("Click a finding to go to its place. Notes are common in healthy models.");
    table_->viewport()->setCursor(Qt::PointingHandCursor);
    auto* progress = new ProgressStrip(checker_, true);
    progress->setFixedWidth(200);
    QHBoxLayout* header = makeRow({verdict_, progress, stop_, severities_[0], severities_[1], severities_[2]}, 6);
    header->setStretch(0, 1);
    connect(&checker_, &Worker::busyChanged, progress, [this, progress] { progress->setVisible(checker_.isBusy()); });
    QVBoxLayout* column = makeColumn({header, error_, omissions_, table_, nothing_}, 8, {18, 12, 18, 0});
    column->setStretchFactor(table_, 1);
    column->setStretchFactor(nothing_, 1);
    nothing_->setAlignment(Qt::AlignCenter);
    auto* right = new QWidget;
    right->setLayout(column);
    QFrame* left = makeFrame("panel");
    left->setLayout(makeColumn({checks_}, 0, {10, 10, 10, 0}));
    checks_->setSortingEnabled(false);
    checks_->verticalHeader()->setDefaultSectionSize(28);
    setLayout(makeColumn({new Splitter(Qt::Horizontal, "healthColumns", {{left, 290, false}, {right, 900}})}));
    connect(checks_, &Table::itemChosen, this, &HealthPage::present);
    for (QPushButton* button : severities_) {
        button->setCheckable(true);
        button->setChecked(true);
        connect(button, &QPushButton::toggled, this, &HealthPage::present);
    }
    connect(stop_, &QPushButton::clicked, this, [this] { checker_.isBusy() ? checker_.abandon() : check(); });
    connect(&checker_, &Worker::busyChanged, this, &HealthPage::present);
    connect(&checker_, &Worker::failed, error_, &Banner::setMessage);
    connect(table_, &Table::itemOpened, this, [this](size_t item) { open(Finding((*findings_)[item])); });
    connect(&document, &Document::listingChanged, this, [this] {
        if (checked_ != document_.counted()) {
            checked_ = nullptr;
            checker_.abandon();
            setFindings(nullptr, {});
            checkIfLocal();
        }
    });
}

void HealthPage::showEvent(QShowEvent* /*event*/) {
    checkIfLocal();
}

void HealthPage::checkIfLocal() {
    if (isVisible() && !checked_ && !isHubAddress(document_.counted()->model->container.path)) {
        check();
    }
    present();
}

void HealthPage::check() {
    checked_ = document_.counted();
    error_->setMessage({});
    checker_.run(
        [model = checked_->model](Job& job) {
            const auto findings = std::make_shared<const std::vector<Finding>>(checkHealth(job, *model));
            return std::pair(findings, resultsOf(job, *model, *findings));
        },
        [this](const auto& report) { setFindings(report.first, report.second); });
}

void HealthPage::setFindings(const Findings& findings, std::vector<CheckResult> results) {
    findings_ = findings;
    results_ = std::move(results);
    if (findings) {
        results_.insert(results_.begin(),
                        {{},
                         "All checks",
                         std::ssize(*findings),
                         findings->empty() ? Severity::Info : findings->front().severity,
                         {countIncomplete(results_) > 0 ? CheckReach::Kind::Part : CheckReach::Kind::All}});
    }
    std::vector<size_t> items(results_.size());
    std::iota(items.begin(), items.end(), 0);
    checks_->setItems(columnsFor(results_), std::move(items));
    checks_->selectRow(0);
}

void HealthPage::present() {
    std::array<int64_t, 3> counts{};
    std::vector<size_t> items;
    const size_t chosen = checks_->currentItem().value_or(0);
    for (size_t item = 0; findings_ && item < findings_->size(); ++item) {
        const auto severity = static_cast<size_t>((*findings_)[item].severity);
        ++counts[severity];
        if (severities_[severity]->isChecked() && (chosen == 0 || (*findings_)[item].check == results_[chosen].name)) {
            items.push_back(item);
        }
    }
    for (size_t severity = 0; severity < counts.size(); ++severity) {
        severities_[severity]->setText(
            shown(countOf(counts[severity], std::array{"error", "warning", "note"}[severity])));
        severities_[severity]->setVisible(findings_ != nullptr);
    }
    showVerdict(counts[0], counts[1]);
    std::vector<std::string> omissions;
    for (size_t item = 1; item < results_.size(); ++item) {
        if (chosen == 0 ? results_[item].reach.leavesDoubt() : chosen == item && !results_[item].omission().empty()) {
            omissions.push_back(results_[item].omission());
        }
    }
    omissions_->setMessages(omissions);
    stop_->setText(checker_.isBusy() ? "Stop" : checked_ ? "Check again" : "Check");
    stop_->setVisible(!findings_);
    table_->setVisible(!items.empty());
    nothing_->setVisible(items.empty());
    nothing_->setText(
        !findings_ ? (checked_ ? "" : "The checks read every value, which for a remote model means downloading it.")
        : !omissions.empty() ? (chosen == 0 ? "What was checked shows nothing of this kind." : "")
        : findings_->empty() ? "Every value was read, and nothing was found."
                             : "Nothing of this kind was found.");
    table_->setItems(columnsFor(findings_), std::move(items));
}

void HealthPage::showVerdict(int64_t errors, int64_t warnings) {
    if (!findings_) {
        verdict_->setText(checker_.isBusy() ? "Checking every value…"
                          : checked_        ? "The check did not finish"
                                            : "Not checked");
        Q_EMIT verdictChanged(checker_.isBusy() ? "Checking…" : "", "plain");
        return;
    }
    const int64_t incomplete = countIncomplete(std::span(results_).subspan(1));
    const QString found = errors > 0     ? shown(countOf(errors, "error")) + " found"
                          : warnings > 0 ? "No errors, and " + shown(countOf(warnings, "warning"))
                                         : "No errors or warnings";
    verdict_->setText(
        found + (errors == 0 && incomplete > 0 ? "; " + shown(countOf(incomplete, "check")) + " incomplete" : ""));
    Q_EMIT verdictChanged(errors > 0       ? shown(countOf(errors, "error"))
                          : warnings > 0   ? shown(countOf(warnings, "warning"))
                          : incomplete > 0 ? "Partly checked"
                                           : "Healthy",
                          errors > 0       ? "broken"
                          : warnings > 0   ? "bad"
                          : incomplete > 0 ? "plain"
                                           : "good");
}

void HealthPage::open(const Finding& finding) {
    if (finding.weight) {
        Q_EMIT placeChosen(*finding.weight, finding.positions.empty() ? Shape() : finding.positions.front());
    } else if (finding.check == "config") {
        Q_EMIT configWanted();
    }
}

} // namespace ws
