#include "evaluate/sweep_pane.h"

#include "base/text.h"
#include "common/splitter.h"
#include "common/widgets.h"
#include "edit/quantize/types.h"
#include "evaluate/wording.h"
#include "export/refusals.h"
#include "plots/scatter_plot.h"
#include "study/experiments/experiment_recorder.h"

#include <cmath>
#include <numeric>

namespace ws {
namespace {

/// Null in a sweep over sparsity.
const Runtime* runtimeOf(const Sweep& sweep, const SweepPoint& point) {
    return sweep.axis == SweepAxis::Size ? &runtimeOf(requireQuantizationType(point.recipe.quantization()->type))
                                         : nullptr;
}

/// The colours of the Quantize page.
size_t seriesOf(const Runtime* runtime) {
    return runtime != nullptr ? positionOf(*runtime) : 0;
}

std::vector<Table::Column> columnsOf(const std::shared_ptr<const Sweep>& sweep) {
    const auto at = [sweep](size_t item) -> const SweepPoint& { return sweep->points[item]; };
    const auto labelOf = [sweep, at](size_t item) {
        const Runtime* runtime = runtimeOf(*sweep, at(item));
        return runtime != nullptr ? fmt::format("{}, {}", at(item).label, runtime->name) : at(item).label;
    };
    std::vector<Table::Column> columns{{sweep->axis == SweepAxis::Size ? "Type" : "Pruned", 0, labelOf}};
    if (sweep->axis == SweepAxis::Size) {
        columns.push_back({"Size", 80, [at](size_t item) { return formatBytes(at(item).bytes); },
                           [at](size_t item) { return std::optional(static_cast<double>(at(item).bytes)); }});
    }
    std::ranges::move(damageColumns([at](size_t item) { return at(item).damage; }, sweep->original),
                      std::back_inserter(columns));
    return columns;
}

std::vector<std::string> refusalsOf(const Sweep& sweep, const Model& model) {
    Refusals refusals;
    for (const SweepPoint& point : sweep.points) {
        if (!point.refusal.empty()) {
            refusals.add(point.label, point.refusal, model);
        }
    }
    return refusals.lines();
}

} // namespace

SweepPane::SweepPane(Document& document)
    : EvaluationPane({"sweep", "Sweep", "Sweep", "How far can it go?",
                      "A sweep evaluates the model at each amount of pruning, or in each of the main quantization "
                      "types, with the recipe's other steps. Click a point to make it the recipe."}),
      document_(document), bySize_(makeButton("Size", "sweepSize", "toggle")),
      plot_(new ScatterPlot("sweepPlot", "The result at each point of the sweep",
                            "Click a point to make it the recipe.")),
      table_(new Table("sweepTable", "The points of the sweep")), refusals_(new Banner("caption", "sweepRefusals")) {
    QPushButton* bySparsity = makeButton("Sparsity", "sweepSparsity", "toggle");
    QLayout* options = makeRow({makeLabel("Against", "muted"), makeSwitch({bySparsity, bySize_}), nullptr});
    table_->setMinimumHeight(60);
    QVBoxLayout* column =
        makeColumn({new Splitter(Qt::Vertical, "sweepRows", {{plot_, 330}, {table_, 190}}), refusals_}, 6);
    column->setStretch(0, 1);
    auto* results = new QWidget;
    results->setLayout(column);
    setParts(options, results);
    connect(bySize_, &QPushButton::toggled, this, &EvaluationPane::optionsChanged);
    connect(table_, &Table::itemOpened, this, &SweepPane::choose);
    connect(plot_, &ScatterPlot::pointChosen, this, [this](const QString& label) {
        const auto found = std::ranges::find(sweep_->points, label.toStdString(), &SweepPoint::label);
        choose(static_cast<size_t>(found - sweep_->points.begin()));
    });
}

SweepAxis SweepPane::chosenAxis() const {
    return bySize_->isChecked() ? SweepAxis::Size : SweepAxis::Sparsity;
}

std::pair<size_t, size_t> SweepPane::partsDone() const {
    return hasResults() ? std::pair(sweep_->points.size(), sweep_->pointCount)
                        : std::pair(size_t{0}, sweepPoints(runInputs().recipe, chosenAxis()).size());
}

EvaluationPane::Work SweepPane::prepare(const EvaluationInputs& inputs) {
    return [this, inputs, axis = chosenAxis()](Job& job, const Post& post) {
        inputs.withSample(job, [&](const auto& sample) {
            ExperimentRecorder recorder(inputs.model, sample, inputs.settings, inputs.target);
            measureSweep(
                job, *inputs.model, inputs.recipe, axis, sample, inputs.settings,
                [&](const Sweep& sweep) {
                    post([this, copy = std::make_shared<const Sweep>(sweep)] { adopt(copy); });
                    recorder.keepNewestPoint(job, sweep);
                },
                inputs.target);
            post([this, warning = recorder.warning()] { showError(shown(warning)); });
        });
    };
}

const char* SweepPane::changeIn(const EvaluationInputs& now) const {
    return firstChange(
        {runInputs().changeOfModelOrSettings(now), runInputs().changeOfText(now),
         chosenAxis() != sweep_->axis ? "The axis has changed" : nullptr,
         isSameSweep(runInputs().recipe, now.recipe, sweep_->axis) ? nullptr : "The recipe has changed"});
}

void SweepPane::adopt(std::shared_ptr<const Sweep> sweep) {
    sweep_ = std::move(sweep);
    std::vector<size_t> items(sweep_->points.size());
    std::iota(items.begin(), items.end(), 0);
    std::erase_if(items, [&](size_t item) { return !sweep_->points[item].refusal.empty(); });
    table_->setItems(columnsOf(sweep_), items);
    refusals_->setMessages(refusalsOf(*sweep_, *runInputs().model), 3);
    showResults(sweep_->run, {}, QString("%1 of %2 points").arg(sweep_->points.size()).arg(sweep_->pointCount));
}

void SweepPane::refresh() {
    const bool isSize = sweep_->axis == SweepAxis::Size;
    const bool inGigabytes =
        std::ranges::any_of(sweep_->points, [](const SweepPoint& point) { return point.bytes >= 2'000'000'000; });
    const MainFigure figure = mainFigureOf(sweep_->original);
    std::vector<ScatterPlot::Point> points;
    for (const SweepPoint& point : sweep_->points) {
        const double value = figure.of(point.damage);
        if (point.refusal.empty() && std::isfinite(value)) {
            points.push_back(
                {shown(point.label),
                 shown(fmt::format("{}: {}, {}", point.label, formatBytes(point.bytes),
                                   describeDamage(point.damage, sweep_->original))),
                 isSize ? static_cast<double>(point.bytes) / (inGigabytes ? 1e9 : 1e6) : point.amount * 100, value,
                 seriesOf(runtimeOf(*sweep_, point)), false, point.recipe == document_.recipe()});
        }
    }
    plot_->setNotice(!points.empty() ? "" : isRunning() ? "Measuring the first point…" : "There is no point to plot.");
    plot_->setLabels(!isSize ? "Amount pruned, %" : inGigabytes ? "Export size, GB" : "Export size, MB", figure.name);
    plot_->setCurve(!isSize);
    plot_->setBaseline(figure.original, "Original: " + shown(figure.format(figure.original)),
                       sweep_->original.task != ModelTask::Language);
    plot_->setPoints(std::move(points));
}

void SweepPane::choose(size_t point) {
    // From a stale sweep only the setting is taken, so that later changes to the other steps stay.
    const bool holds = isSameSweep(runInputs().recipe, document_.recipe(), sweep_->axis);
    const SweepPoint chosen = holds ? sweep_->points[point] : sweepPoints(document_.recipe(), sweep_->axis)[point];
    document_.setRecipe(chosen.recipe,
                        (sweep_->axis == SweepAxis::Size ? "Quantize to " : "Prune ") + shown(chosen.label));
    Q_EMIT recipeWanted();
}

} // namespace ws
