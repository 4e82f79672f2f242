#include "health/health_page.h"

#include "common/progress_strip.h"
#include "common/table.h"
#include "common/theme.h"
#include "common/widgets.h"

#include <QHeaderView>

namespace ws {
namespace {

using Findings = std::shared_ptr<const std::vector<Finding>>;

std::vector<Table::Column> columnsFor(const Findings& findings) {
    const auto severity = [findings](size_t item) {
        return std::array{"Error", "Warning", "Note"}[static_cast<size_t>((*findings)[item].severity)];
    };
    const auto colour = [findings](size_t item) {
        const theme::Colours& colours = theme::colours();
        return std::array{colours.error, colours.warning,
                          colours.muted}[static_cast<size_t>((*findings)[item].severity)];
    };
    return {{"Severity", 80, severity, {}, {}, colour},
            {"Check",
             140,
             [findings](size_t item) { return std::string((*findings)[item].check); },
             {},
             {},
             [](size_t) { return theme::colours().muted; }},
            {"Tensor", 0, [findings](size_t item) { return (*findings)[item].tensor; }},
            {"Finding", 0, [findings](size_t item) { return (*findings)[item].message; }}};
}

} // namespace

HealthPage::HealthPage(Document& document)
    : document_(document), checker_(document.workspace(), Priority::Background), verdict_(makeLabel({}, "title")),
      severities_{makeButton({}, "showErrors", "quiet"), makeButton({}, "showWarnings", "quiet"),
                  makeButton({}, "showNotes", "quiet")},
      stop_(makeButton({}, "stopCheck")), error_(new Banner("error", "healthError")),
      table_(new Table("findings", "Findings")),
      scope_(makeParagraph(
          "The check looks for NaN and Inf (in optimizer state too), values that overflow fp16, all-zero "
          "tensors, dead rows, outlier channels, tensors stored twice, an adapter that never trained, shapes "
          "that disagree with the config, and pickles that would run code.")) {
    verdict_->setObjectName("healthVerdict");
    table_->setWordWrap(true);
    table_->verticalHeader()->setDefaultSectionSize(40);
    table_->setStatusTip("Click a finding to go to its place. Notes are common in healthy models.");
    table_->viewport()->setCursor(Qt::PointingHandCursor);
    auto* progress = new ProgressStrip(checker_, true);
    progress->setFixedWidth(200);
    QVBoxLayout* column =
        makeColumn({makeRow({verdict_, nullptr, progress, stop_, severities_[0], severities_[1], severities_[2]}, 6),
                    scope_, error_, table_},
                   8, {18, 12, 18, 0});
    column->setStretchFactor(table_, 1);
    setLayout(column);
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
            findings_ = nullptr;
            isVisible() ? check() : checker_.abandon();
        }
    });
}

void HealthPage::showEvent(QShowEvent* /*event*/) {
    if (!checked_) {
        check();
    }
}

void HealthPage::check() {
    checked_ = document_.counted();
    error_->setMessage({});
    checker_.run([model = checked_->model](
                     Job& job) { return std::make_shared<const std::vector<Finding>>(checkHealth(job, *model)); },
                 [this](const Findings& findings) { findings_ = findings; });
}

void HealthPage::present() {
    std::array<int64_t, 3> counts{};
    std::vector<size_t> items;
    for (size_t item = 0; findings_ && item < findings_->size(); ++item) {
        const auto severity = static_cast<size_t>((*findings_)[item].severity);
        ++counts[severity];
        if (severities_[severity]->isChecked()) {
            items.push_back(item);
        }
    }
    for (size_t severity = 0; severity < counts.size(); ++severity) {
        severities_[severity]->setText(
            shown(countOf(counts[severity], std::array{"error", "warning", "note"}[severity])));
        severities_[severity]->setVisible(findings_ != nullptr);
    }
    verdict_->setText(!findings_      ? (checker_.isBusy() ? "Checking every value…" : "The check did not finish")
                      : counts[0] > 0 ? shown(countOf(counts[0], "error")) + " found"
                      : counts[1] > 0 ? "No errors, and " + shown(countOf(counts[1], "warning"))
                                      : "No errors or warnings");
    stop_->setText(checker_.isBusy() ? "Stop" : "Check again");
    stop_->setVisible(!findings_);
    table_->horizontalHeader()->setVisible(!items.empty());
    table_->setItems(columnsFor(findings_), std::move(items));
}

void HealthPage::open(const Finding& finding) {
    if (finding.weight) {
        Q_EMIT placeChosen(*finding.weight, finding.positions.empty() ? Shape() : finding.positions.front());
    } else if (finding.check == "config") {
        Q_EMIT configWanted();
    }
}

} // namespace ws
