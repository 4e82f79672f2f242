#include "compare/run_pane.h"

#include "common/splitter.h"
#include "common/table.h"
#include "common/widgets.h"
#include "plots/line_plot.h"

#include <QCheckBox>
#include <QLineEdit>

namespace ws {
namespace {

std::optional<double> highestOf(const RunHistory::Track& track, const RunMeasure& measure) {
    std::optional<double> highest;
    for (const std::optional<RunHistory::Point>& point : track.points) {
        highest = std::max(highest, measure.of(point));
    }
    return highest;
}

} // namespace

RunPane::RunPane()
    : summary_(makeParagraph({}, "heading")), problems_(new Banner("warning", "runProblems")),
      search_(makeSearchBox("runSearch", "Filter the run's tensors", "Filter by name")),
      measure_(makeCompactPicker({}, "runMeasure", "Statistic over the steps")),
      table_(new Table("runTensors", "Tensors of the run")),
      plot_(new LinePlot("runPlot", "Statistic over the steps",
                         "Click a point to compare that checkpoint with the one before.")) {
    summary_->setObjectName("runSummary");
    for (const RunMeasure& measure : runMeasures()) {
        measure_->addItem(shown(measure.name));
    }
    auto* logScale = new QCheckBox("Log scale");
    logScale->setObjectName("runLogScale");
    table_->setTextElideMode(Qt::ElideLeft);
    QFrame* left = makeFrame("panel");
    QVBoxLayout* column = makeColumn({summary_, problems_, search_, table_}, 6, {14, 10, 10, 0});
    column->setStretchFactor(table_, 1);
    left->setLayout(column);
    auto* right = new QWidget;
    right->setLayout(makeColumn({makeRow({measure_, nullptr, logScale}), plot_}, 8, {18, 10, 18, 6}));
    setLayout(makeColumn({new Splitter(Qt::Horizontal, "runColumns", {{left, 440, false}, {right, 900}})}));

    connect(logScale, &QCheckBox::toggled, plot_, &LinePlot::setLogScale);
    connect(search_, &QLineEdit::textChanged, this, &RunPane::list);
    connect(measure_, &Picker::currentIndexChanged, this, [this] {
        list();
        plot();
    });
    connect(table_, &Table::itemChosen, this, [this](size_t item) {
        chosen_ = item;
        plot();
    });
    connect(plot_, &LinePlot::pointChosen, this, [this](size_t /*series*/, size_t step) {
        for (size_t before = step; before-- > 0;) {
            if (history_->whole.points[before]) {
                Q_EMIT stepChosen(QString::fromStdString(history_->steps[before].path),
                                  QString::fromStdString(history_->steps[step].path));
                return;
            }
        }
    });
}

void RunPane::setHistory(std::shared_ptr<const RunHistory> history) {
    history_ = std::move(history);
    const auto divergence = history_->divergence();
    chosen_ = divergence ? std::optional(divergence->tensor) : std::nullopt;
    plot_->setMark(divergence ? static_cast<double>(history_->steps[divergence->step].step) : 0,
                   divergence ? "diverged" : "");
    summary_->setText(shown(history_->summary()));
    problems_->setMessages(history_->problems);
    list();
    plot();
}

void RunPane::list() {
    const RunMeasure* measure = &runMeasures()[static_cast<size_t>(measure_->currentIndex())];
    const std::string wanted = lowerCase(search_->text().trimmed().toStdString());
    std::vector<std::optional<double>> highest;
    std::vector<size_t> items;
    for (const RunHistory::Track& track : history_->tensors) {
        if (matchesGlob("*" + wanted + "*", lowerCase(track.name))) {
            items.push_back(highest.size());
        }
        highest.push_back(highestOf(track, *measure));
    }
    std::ranges::stable_sort(items, std::greater(), [&](size_t item) { return highest[item]; });
    const auto number = [highest](size_t item) { return highest[item]; };
    const auto text = [number, measure](size_t item) {
        const std::optional<double> value = number(item);
        return value ? formatMeasure(*value, measure->unit) : "";
    };
    table_->setItems({{"Tensor", 0, [history = history_](size_t item) { return history->tensors[item].name; }},
                      {"Highest", 90, text, number}},
                     std::move(items));
}

void RunPane::plot() {
    const RunMeasure& measure = runMeasures()[static_cast<size_t>(measure_->currentIndex())];
    const bool isShare = measure.unit == MeasureInfo::Unit::Share;
    std::vector<LinePlot::Series> lines;
    for (const RunHistory::Track* track : {&history_->whole, chosen_ ? &history_->tensors[*chosen_] : nullptr}) {
        if (track != nullptr) {
            LinePlot::Series& line = lines.emplace_back(LinePlot::Series{shown(track->name), {}, {}});
            for (size_t step = 0; step < history_->steps.size(); ++step) {
                line.x.push_back(static_cast<double>(history_->steps[step].step));
                line.y.push_back(measure.of(track->points[step]).value_or(NAN) * (isShare ? 100 : 1));
            }
        }
    }
    plot_->setLabels("Step", shown(measure.name) + (isShare ? ", %" : ""));
    plot_->setSeries(std::move(lines));
}

} // namespace ws
