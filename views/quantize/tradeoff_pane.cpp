#include "quantize/tradeoff_pane.h"

#include "common/theme.h"
#include "common/widgets.h"
#include "export/refusals.h"
#include "plots/scatter_plot.h"

namespace ws {
namespace {

QStringList runtimeChoices() {
    QStringList choices{"All runtimes"};
    for (const Runtime* runtime : runtimes()) {
        choices.append(shown(runtime->name));
    }
    return choices;
}

QLabel* makeLegend() {
    QLabel* legend = makeParagraph({}, "caption");
    legend->setTextFormat(Qt::RichText);
    const auto paint = [legend] {
        QStringList entries;
        for (const Runtime* runtime : runtimes()) {
            entries.append(QString("<nobr><font color='%1'>●</font> %2</nobr>")
                               .arg(theme::series(positionOf(*runtime)).name(), shown(runtime->name)));
        }
        legend->setText(entries.join(" &nbsp; "));
    };
    paint();
    QObject::connect(theme::notifier(), &theme::Notifier::changed, legend, paint);
    return legend;
}

bool runsModelFirst(const Recipe& recipe) {
    return std::ranges::any_of(recipe.steps, [](const Step& step) {
        return step.calibration() != nullptr && !std::holds_alternative<QuantizeStep>(step.edit);
    });
}

QString describe(const QuantizationType& type, const Cost& cost) {
    return shown(fmt::format("{}: {}, {:.2f} bits a weight, RMS error {}{:.3g}. {}", type.label,
                             formatBytes(cost.bytes), cost.bitsPerWeight, cost.isEstimate ? "≈ " : "", cost.rmse,
                             type.about));
}

} // namespace

TradeoffPane::TradeoffPane(Document& document)
    : document_(document), worker_(document.workspace(), Priority::Background),
      runtime_(makeCompactPicker(runtimeChoices(), "tradeoffRuntime", "Show the types of")),
      plot_(new ScatterPlot("tradeoff", "Size against error for each type",
                            "Click a type to quantize to it. Lower and further left is better. Scroll to zoom.")),
      progress_(makeLabel({}, "caption")), pause_(makeButton({}, "pauseRefining", "link")),
      refusals_(new Banner("caption", "tradeoffRefusals")) {
    for (const QuantizationType* type : distinctQuantizationTypes()) {
        entries_.push_back({type});
    }
    progress_->setObjectName("tradeoffProgress");
    QVBoxLayout* column =
        makeColumn({makeRow({makeLabel("Size against error, uncalibrated", "heading"), nullptr, runtime_}), plot_,
                    makeLegend(), makeRow({progress_, pause_, nullptr}), refusals_},
                   3, {14, 10, 10, 6});
    column->setStretchFactor(plot_, 1);
    setLayout(column);
    connect(&document, &Document::recipeChanged, this, &TradeoffPane::forgetStaleCosts);
    connect(&document, &Document::outcomeChanged, this, &TradeoffPane::computeNext);
    connect(plot_, &ScatterPlot::pointChosen, this, &TradeoffPane::choose);
    connect(runtime_, &Picker::currentIndexChanged, this, &TradeoffPane::forgetStaleCosts);
    connect(pause_, &QPushButton::clicked, this, [this] {
        isPaused_ = !isPaused_;
        forgetStaleCosts();
    });
    connect(&worker_, &Worker::failed, refusals_, &Banner::setMessage);
}

void TradeoffPane::showEvent(QShowEvent* /*event*/) {
    forgetStaleCosts();
}

void TradeoffPane::hideEvent(QHideEvent* /*event*/) {
    worker_.abandon();
}

bool TradeoffPane::isShown(const Entry& entry) const {
    return runtime_->currentIndex() == 0 ||
           static_cast<size_t>(runtime_->currentIndex()) == positionOf(runtimeOf(*entry.type)) + 1;
}

void TradeoffPane::forgetStaleCosts() {
    if (!isVisible() || !document_.opened()) {
        return;
    }
    worker_.abandon();
    const bool isAnotherModel = std::exchange(model_, document_.opened()->model) != document_.opened()->model;
    for (Entry& entry : entries_) {
        if (const Recipe recipe = withQuantization(document_.recipe(), *entry.type, document_.newQuantizeStep());
            recipe != entry.recipe || isAnotherModel) {
            entry = {entry.type, recipe};
        }
    }
    present();
    computeNext();
}

void TradeoffPane::computeNext() {
    // A step before the quantization may run the model, which the preview's Stop must end here too.
    if (!document_.plan() && !document_.isPlanning() && runsModelFirst(document_.recipe())) {
        worker_.abandon();
        progress_->setText("Waiting for the recipe's preview.");
        return;
    }
    if (!isVisible() || !model_ || worker_.isBusy()) {
        return;
    }
    auto next = std::ranges::find_if(entries_, [](const Entry& entry) { return !entry.cost; });
    const bool isEstimate = next != entries_.end();
    // The recipe's own figures come first.
    const bool mayRefine = !isPaused_ && !document_.isPlanning() &&
                           (document_.outcome() ? !document_.outcome()->isEstimate : !document_.problem().isEmpty());
    if (!isEstimate && mayRefine) {
        next = std::ranges::find_if(
            entries_, [&](const Entry& entry) { return isShown(entry) && entry.cost && entry.cost->isEstimate; });
    }
    if (next != entries_.end()) {
        worker_.run([model = model_, recipe = next->recipe,
                     isEstimate](Job& job) { return costOf(job, *model, recipe, isEstimate); },
                    [this, entry = &*next](const Cost& cost) {
                        entry->cost = cost;
                        present();
                        computeNext();
                    });
    }
}

void TradeoffPane::present() {
    int64_t largest = 0;
    for (const Entry& entry : entries_) {
        largest = std::max(largest, entry.cost.value_or(Cost()).bytes);
    }
    const bool inGigabytes = largest >= 2'000'000'000;
    const QuantizeStep* current = document_.recipe().quantization();
    std::vector<ScatterPlot::Point> points;
    bool isWaiting = false;
    for (const Entry& entry : entries_) {
        isWaiting = isWaiting || !entry.cost;
        if (entry.cost && entry.cost->refusal.empty() && isShown(entry)) {
            points.push_back({shown(entry.type->label), describe(*entry.type, *entry.cost),
                              static_cast<double>(entry.cost->bytes) / (inGigabytes ? 1e9 : 1e6), entry.cost->rmse,
                              positionOf(runtimeOf(*entry.type)), entry.cost->isEstimate,
                              current != nullptr && current->type == entry.type->name});
        }
    }
    const int64_t estimates = std::ranges::count_if(points, &ScatterPlot::Point::isHollow);
    progress_->setText(isWaiting ? "Sampling…"
                       : estimates > 0
                           ? "Hollow points are estimates from samples: " + QString::number(estimates) + " left."
                       : points.empty() ? ""
                                        : "Sizes and errors are exact.");
    pause_->setText(isPaused_ ? "Refine" : "Stop refining");
    pause_->setVisible(estimates > 0 && !isWaiting);
    plot_->setNotice(!points.empty() ? "" : isWaiting ? " " : "No type suits this model.");
    plot_->setLabels(inGigabytes ? "Export size, GB" : "Export size, MB", "RMS error, all weights");
    plot_->setPoints(std::move(points));
    presentRefusals();
}

void TradeoffPane::presentRefusals() {
    Refusals refusals;
    for (const Entry& entry : entries_) {
        if (entry.cost && !entry.cost->refusal.empty() && isShown(entry)) {
            refusals.add(entry.type->label, entry.cost->refusal, *model_);
        }
    }
    refusals_->setMessages(refusals.lines(), 2);
}

void TradeoffPane::choose(const QString& label) {
    const auto entry = std::ranges::find(entries_, label, [](const Entry& each) { return shown(each.type->label); });
    document_.setRecipe(withQuantization(document_.recipe(), *entry->type, document_.newQuantizeStep()),
                        "Quantize to " + label);
    Q_EMIT typeChosen();
}

} // namespace ws
