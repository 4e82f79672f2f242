#include "recipe/result_panel.h"

#include "base/text.h"
#include "common/progress_strip.h"
#include "common/widgets.h"
#include "export/change_report.h"

namespace ws {

ResultPanel::ResultPanel(Document& document)
    : document_(document), problem_(new Banner("error", "recipeProblem")),
      size_(new Figure("Export size", "resultSize")), edited_(new Figure("Values change in", "resultEdited")),
      zeros_(new Figure("Zeros in those", "resultZeros")), error_(new Figure("RMS error in those", "resultRmse")),
      removal_(new Banner("caption", "resultRemoved")), export_(makeButton("Export…", "export", "primary")) {
    setProperty("kind", "footer");
    auto* figures = new QGridLayout;
    figures->addWidget(size_, 0, 0);
    figures->addWidget(edited_, 0, 1);
    figures->addWidget(zeros_, 1, 0);
    figures->addWidget(error_, 1, 1);
    figures->setColumnStretch(0, 1);
    figures->setColumnStretch(1, 1);
    // A recipe that runs the model takes minutes to plan or to preview.
    auto* planning = new ProgressStrip(document.planner(), true);
    auto* measuring = new ProgressStrip(document.measurer(), true);
    QPushButton* stop = makeButton("Stop", "stopPreview", "quiet");
    const auto showWork = [=, &document] {
        const bool runsModel = document.recipe().calibrates();
        planning->setVisible(runsModel && document.isPlanning());
        measuring->setVisible(!runsModel || !document.isPlanning());
        stop->setVisible(runsModel && (document.isPlanning() || document.measurer().isBusy()));
    };
    setLayout(
        makeColumn({problem_, figures, removal_, makeRow({planning, measuring, stop}), export_}, 6, {14, 12, 14, 12}));
    showWork();
    connect(&document.planner(), &Worker::busyChanged, this, showWork);
    connect(&document.measurer(), &Worker::busyChanged, this, showWork);
    connect(stop, &QPushButton::clicked, &document, &Document::stopPreview);
    connect(export_, &QPushButton::clicked, this, &ResultPanel::exportWanted);
    connect(&document, &Document::outcomeChanged, this, &ResultPanel::refresh);
}

void ResultPanel::refresh() {
    const auto& plan = document_.plan();
    const auto& outcome = document_.outcome();
    problem_->setMessage(document_.problem());
    export_->setEnabled(plan && document_.problem().isEmpty());
    size_->setValue(plan ? shown(formatBytes(plan->bytes())) : "–");
    const int64_t sourceBytes = weightFileBytes(*document_.opened()->model);
    const bool resized = plan && formatBytes(plan->bytes()) != formatBytes(sourceBytes);
    size_->setCaption(resized && sourceBytes > 0
                          ? "Export size (" + shown(formatPercent(plan->bytes(), sourceBytes)) + ")"
                          : "Export size");

    const QString unknown = !outcome && document_.problem().isEmpty() ? "…" : "–";
    const bool hasEdits = plan && outcome && hasValueTotals(plan->edited, *outcome);
    const Change total = hasEdits ? outcome->alteredTotal : Change();
    const std::string removed = plan ? removalText(*document_.opened()->model, plan->edited) : "";
    const bool onlyRemoves = plan && !removed.empty() && !hasEdits;
    edited_->setCaption(onlyRemoves ? "Parameters removed" : "Values change in");
    edited_->setValue(onlyRemoves ? shown(formatShortCount(plan->edited.removals.parameters))
                      : outcome   ? shown(countOf(outcome->alteredCount, "tensor"))
                                  : unknown);
    std::vector<std::string> lines;
    if (!removed.empty()) {
        lines.push_back("Removes " + removed + ".");
    }
    if (plan && outcome && isLossy(plan->edited, *outcome)) {
        lines.emplace_back("These figures do not measure the model's output. The Evaluate page does.");
    }
    removal_->setMessages(lines);
    const QString about = hasEdits && outcome->isEstimate ? "≈ " : "";
    zeros_->setValue(hasEdits ? about + shown(formatPercent(total.zeros, total.elements)) : unknown);
    error_->setValue(hasEdits ? about + QString::number(total.rmse(), 'g', 4) : unknown);
}

Remarks::Remarks(const Document& document) {
    auto* warnings = new Banner("warning", "recipeWarnings");
    auto* notes = new Banner("caption", "recipeNotes");
    setLayout(makeColumn({warnings, notes}));
    connect(&document, &Document::outcomeChanged, this, [&document, warnings, notes] {
        const auto& plan = document.plan();
        std::vector<std::string> lines = plan ? plan->edited.warnings : std::vector<std::string>();
        if (const auto& outcome = document.outcome()) {
            lines.insert(lines.begin(), outcome->warnings.begin(), outcome->warnings.end());
        }
        warnings->setMessages(lines);
        notes->setMessages(plan ? plan->edited.notes : std::vector<std::string>());
    });
}

} // namespace ws
