#include "overview/depth_pane.h"

#include "common/widgets.h"
#include "plots/line_plot.h"

#include <QCheckBox>

namespace ws {

DepthPane::DepthPane(Document& document)
    : document_(document), worker_(document.workspace(), Priority::Interactive),
      measure_(makeCompactPicker({}, "depthMeasure", "Statistic against depth")),
      group_(makeCompactPicker({"Weights", "Norms", "Biases", "Others"}, "depthGroup", "Kinds of weight to draw")),
      plot_(new LinePlot("depthPlot", "Statistic against depth",
                         "Click a point to see its tensor. A layer's experts share one point.")) {
    for (const MeasureInfo& measure : measures()) {
        measure_->addItem(shown(measure.name));
    }
    measure_->setCurrentIndex(static_cast<int>(Measure::Deviation));
    auto* logScale = new QCheckBox("Log scale");
    logScale->setObjectName("depthLogScale");
    setLayout(makeColumn({makeRow({makeLabel("By depth", "heading"), nullptr, measure_, group_, logScale}, 6), plot_},
                         4, {0, 8, 0, 0}));

    connect(logScale, &QCheckBox::toggled, plot_, &LinePlot::setLogScale);
    connect(plot_, &LinePlot::pointChosen, this,
            [this](size_t line, size_t point) { Q_EMIT weightChosen(lines_[line].weights[point]); });
    connect(measure_, &Picker::currentIndexChanged, this, &DepthPane::compute);
    connect(group_, &Picker::currentIndexChanged, this, &DepthPane::compute);
    connect(&document, &Document::outcomeChanged, this, &DepthPane::compute);
    connect(&document.scanner(), &Scanner::progressed, this, &DepthPane::compute);
    connect(&document, &Document::listingChanged, this, [this] {
        worker_.abandon();
        kinds_ = nullptr;
        plot_->setSeries({}); // The notice hides the points, but they would still take clicks.
        plot_->setNotice(" ");
    });
}

void DepthPane::showEvent(QShowEvent* /*event*/) {
    compute();
}

void DepthPane::compute() {
    if (!isVisible() || !document_.listed()) {
        return;
    }
    const auto measure = static_cast<Measure>(measure_->currentIndex());
    worker_.run(
        [known = kinds_, survey = document_.survey(), measure,
         group = static_cast<KindGroup>(group_->currentIndex())](Job&) {
            const Kinds kinds =
                known ? known : std::make_shared<const std::vector<WeightKind>>(kindsByDepth(*survey.model));
            return std::pair(kinds, depthLines(*kinds, group, survey, measure));
        },
        [this, measure](const auto& found) {
            std::tie(kinds_, lines_) = found;
            present(infoOf(measure));
        },
        Worker::Running::Finish);
}

void DepthPane::present(const MeasureInfo& measure) {
    const bool isShare = measure.unit == MeasureInfo::Unit::Share;
    std::vector<LinePlot::Series> series;
    bool hasValues = false;
    for (const DepthLine& line : lines_) {
        for (double& value : series.emplace_back(LinePlot::Series{shown(line.label), line.depths, line.values}).y) {
            value *= isShare ? 100 : 1;
            hasValues = hasValues || !std::isnan(value);
        }
    }
    plot_->setLabels("Layer", shown(measure.shortName) + (isShare ? ", %" : ""));
    plot_->setSeries(std::move(series));
    plot_->setNotice(kinds_->empty()                ? "This model has no numbered layers."
                     : lines_.empty()               ? "The layers have no tensors of this kind."
                     : hasValues                    ? ""
                     : measure.id == Measure::Error ? "Add a step to the recipe to see its error by depth."
                                                    : "The values have not been read yet.");
}

} // namespace ws
