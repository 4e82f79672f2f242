#include "evaluate/sensitivity_pane.h"

#include "base/text.h"
#include "common/splitter.h"
#include "common/widgets.h"
#include "evaluate/wording.h"
#include "plots/bar_plot.h"
#include "study/sparing.h"

namespace ws {
namespace {

bool isAmong(const std::vector<size_t>& parts, size_t part) {
    return std::ranges::count(parts, part) > 0;
}

std::vector<Table::Column> columnsOf(const std::shared_ptr<const Sensitivity>& sensitivity,
                                     const std::vector<size_t>& spared) {
    const auto at = [sensitivity](size_t item) -> const PartDamage& { return sensitivity->parts[item]; };
    std::vector<Table::Column> columns{
        {"Edited alone", 0, [=](size_t item) { return at(item).label + (isAmong(spared, item) ? ", spared" : ""); }},
        {"Tensors", 66, [at](size_t item) { return std::to_string(at(item).weights.size()); },
         [at](size_t item) { return std::optional(static_cast<double>(at(item).weights.size())); }}};
    std::ranges::move(damageColumns([at](size_t item) { return at(item).damage; }, sensitivity->original),
                      std::back_inserter(columns));
    return columns;
}

} // namespace

SensitivityPane::SensitivityPane(Document& document)
    : EvaluationPane({"sensitivity", "Sensitivity", "Measure", "Which layers cause the damage?",
                      "The recipe is applied to one layer at a time, with the rest left as they are. One click then "
                      "takes the worst layer out of the recipe."}),
      document_(document), summary_(new ElidedLabel("muted")), spareWorst_(makeButton({}, "spareWorst")),
      spareSelected_(makeButton("Spare the selected", "spareSelected", "quiet")),
      unspared_(new Banner("warning", "sparingWarnings")),
      plot_(new BarPlot("sensitivityPlot", "The divergence from editing each layer alone",
                        "Click a bar to select its layer.")),
      table_(new Table("sensitivityTable", "The layers, from the worst")),
      sparer_(document.workspace(), Priority::Interactive) {
    summary_->setObjectName("sensitivitySummary");
    table_->setMinimumHeight(60);
    QHBoxLayout* header = makeRow({summary_, spareSelected_, spareWorst_}, 6);
    header->setStretch(0, 1);
    QVBoxLayout* column =
        makeColumn({header, unspared_, new Splitter(Qt::Vertical, "sensitivityRows", {{plot_, 300}, {table_, 220}})});
    column->setStretch(2, 1);
    auto* results = new QWidget;
    results->setLayout(column);
    setParts(nullptr, results);
    connect(spareWorst_, &QPushButton::clicked, this, [this] { spare(worstUnspared()); });
    connect(spareSelected_, &QPushButton::clicked, this, [this] { spare(table_->currentItem()); });
    connect(table_, &Table::itemChosen, this, [this](size_t part) {
        plot_->setChosen(part);
        showButtons();
    });
    connect(plot_, &BarPlot::barChosen, table_, &Table::selectItem);
    connect(&sparer_, &Worker::failed, this, &SensitivityPane::showError);
}

EvaluationPane::Work SensitivityPane::prepare(const EvaluationInputs& inputs) {
    sparer_.abandon();
    sparings_.clear();
    return [this, inputs](Job& job, const Post& post) {
        if (!inputs.hasSteps()) {
            fail<UsageError>("The recipe has no steps to try on each layer; add one, such as pruning or quantization.");
        }
        EvaluationInputs withRecipe = inputs;
        withRecipe.checkpoint.reset();
        const OtherSide side = openOtherSide(job, withRecipe, *inputs.text);
        const auto report = [&](const Sensitivity& soFar) {
            post([this, copy = std::make_shared<const Sensitivity>(soFar), warnings = side.warnings] {
                adopt(copy, warnings);
            });
        };
        inputs.withSample(job, [&](const auto& sample) {
            report(measureSensitivity(job, *inputs.model, *side.model, sample, inputs.settings, report));
        });
    };
}

const SensitivityPane::Sparing* SensitivityPane::sparingOf(const Recipe& recipe) const {
    const auto found = std::find_if(sparings_.rbegin(), sparings_.rend(),
                                    [&](const Sparing& sparing) { return sparing.recipe == recipe; });
    return found != sparings_.rend() ? &*found : nullptr;
}

std::vector<size_t> SensitivityPane::sparedParts() const {
    const Sparing* sparing = sparingOf(document_.recipe());
    return sparing != nullptr ? sparing->parts : std::vector<size_t>();
}

std::optional<size_t> SensitivityPane::worstUnspared() const {
    std::vector<size_t> order = worstFirst(sensitivity_->parts);
    std::erase_if(order, [spared = sparedParts()](size_t part) { return isAmong(spared, part); });
    return order.empty() ? std::nullopt : std::optional(order.front());
}

const char* SensitivityPane::changeIn(const EvaluationInputs& now) const {
    return firstChange({runInputs().changeOfModelOrSettings(now), runInputs().changeOfText(now),
                        sparingOf(now.recipe) != nullptr ? nullptr : runInputs().changeOfRecipe(now)});
}

void SensitivityPane::adopt(std::shared_ptr<const Sensitivity> sensitivity, const std::vector<std::string>& warnings) {
    sensitivity_ = std::move(sensitivity);
    plot_->setChosen(std::nullopt);
    table_->setItems(columnsOf(sensitivity_, {}), worstFirst(sensitivity_->parts));
    showResults(sensitivity_->run, warnings,
                QString("%1 of %2 parts").arg(sensitivity_->parts.size()).arg(sensitivity_->partCount));
}

void SensitivityPane::refresh() {
    const std::vector<size_t> spared = sparedParts();
    std::vector<BarPlot::Bar> bars;
    std::vector<std::string> sparedLabels;
    bars.reserve(sensitivity_->parts.size());
    for (const PartDamage& part : sensitivity_->parts) {
        const bool isSpared = isAmong(spared, bars.size());
        if (isSpared) {
            sparedLabels.push_back(part.label);
        }
        bars.push_back({part.layer ? QString::number(*part.layer) : shown(part.label.substr(0, 5)),
                        shown(part.label + " alone: " + describeDamage(part.damage, sensitivity_->original)),
                        part.damage.distance(), isSpared});
    }
    const Baseline& original = sensitivity_->original;
    plot_->setLabels("Layer",
                     original.task == ModelTask::Embedding ? "1 − cosine, edited alone" : "Mean KL, edited alone");
    plot_->setBars(std::move(bars), sensitivity_->partCount);
    table_->setColumns(columnsOf(sensitivity_, spared));
    const std::string figure = original.task == ModelTask::Language
                                   ? "Original perplexity: " + formatPerplexity(original.perplexity.value)
                               : original.accuracy ? "Original accuracy: " + formatAgreement(*original.accuracy)
                                                   : "";
    summary_->setText(shown(spared.empty() ? figure : "Measured before sparing " + listSome(sparedLabels)));
    const Sparing* sparing = sparingOf(document_.recipe());
    unspared_->setMessages(sparing != nullptr ? sparing->warnings : std::vector<std::string>());
    showButtons();
}

void SensitivityPane::showButtons() {
    const std::optional<size_t> worst = worstUnspared();
    const std::optional<size_t> selected = table_->currentItem();
    spareWorst_->setText(worst ? "Spare the worst: " + shown(sensitivity_->parts[*worst].label) : "Spare the worst");
    spareWorst_->setEnabled(worst && !isStale() && !isRunning());
    spareSelected_->setEnabled(selected && !isAmong(sparedParts(), *selected) && !isStale() && !isRunning());
}

void SensitivityPane::spare(std::optional<size_t> part) {
    if (!part) {
        return;
    }
    showError({});
    const Recipe before = document_.recipe();
    sparer_.run(
        [model = runInputs().model, recipe = Recipe{before.steps, document_.target(), before.keepsMasks},
         damage = sensitivity_->parts[*part]](Job& job) { return spareParts(job, *model, recipe, {&damage, 1}); },
        [this, before, index = *part](const Spared& spared) {
            if (document_.recipe() != before) {
                return;
            }
            if (spared.recipe.steps == before.steps && !spared.warnings.empty()) {
                unspared_->setMessages(spared.warnings);
                return;
            }
            Sparing sparing{{spared.recipe.steps, before.target, before.keepsMasks}, sparedParts(), spared.warnings};
            sparing.parts.push_back(index);
            sparings_.push_back(sparing);
            document_.setRecipe(sparing.recipe, "Spare " + shown(sensitivity_->parts[index].label));
            refresh(); // The recipe stays the same where a tie has spared this part already.
            Q_EMIT recipeWanted();
        });
}

} // namespace ws
