#include "quantize/quantize_page.h"

#include "common/splitter.h"
#include "common/table.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "model/counts.h"
#include "quantize/tradeoff_pane.h"
#include "tensor/tensor_page.h"

namespace ws {
namespace {

using Number = std::optional<double>;

constexpr int usualChoice = 0;
constexpr int skipChoice = 1;

/// `outcome` may be null, or lag behind the plan for a moment.
std::vector<Table::Column> columnsFor(const Model& source, const std::shared_ptr<const ExportPlan>& plan,
                                      const std::shared_ptr<const Outcome>& outcome) {
    const auto at = [plan](size_t item) -> const Weight& { return plan->edited.model.weights[item]; };
    const auto errorOf = [outcome](size_t item) {
        const auto change = outcome && item < outcome->weights.size() ? outcome->weights[item].change : std::nullopt;
        return change ? Number(change->rmse()) : Number();
    };
    double largest = 0;
    for (size_t item = 0; item < source.weights.size(); ++item) {
        largest = std::max(largest, errorOf(item).value_or(0));
    }
    std::vector<Table::Column> columns{
        {"Tensor", 0, [at](size_t item) { return at(item).name; }},
        {"Type", 104, [at](size_t item) { return typeWithFallBack(at(item)); }},
        {"Bits", 50, [at](size_t item) { return fmt::format("{:.2f}", bitsOf(at(item))); },
         [at](size_t item) { return Number(bitsOf(at(item))); }},
        {"RMSE", 90,
         [errorOf, outcome](size_t item) {
             const Number error = errorOf(item);
             return error ? fmt::format("{}{:.3g}", outcome->isEstimate ? "≈ " : "", *error) : outcome ? "–" : "…";
         },
         errorOf, [errorOf, largest](size_t item) { return largest > 0 ? errorOf(item).value_or(0) / largest : 0; }}};
    columns[1].colour = [at](size_t item) {
        const theme::Colours& colours = theme::colours();
        return !at(item).wantedType.empty() ? colours.warning : at(item).packing ? colours.text : colours.muted;
    };
    return columns;
}

QString summaryOf(const ExportPlan& plan) {
    const std::vector<Weight>& weights = plan.edited.model.weights;
    const int64_t fallBacks =
        std::ranges::count_if(weights, [](const Weight& weight) { return !weight.wantedType.empty(); });
    return shown(fmt::format("{}  ·  {:.2f} bits a weight{}", formatBytes(plan.bytes()),
                             bitsPerParameter(plan.edited.model),
                             fallBacks > 0 ? "  ·  " + countOf(fallBacks, "fall-back") : ""));
}

} // namespace

QuantizePage::QuantizePage(Document& document)
    : document_(document), tradeoff_(new TradeoffPane(document)), summary_(new ElidedLabel("heading")),
      table_(new Table("quantizedTensors", "The tensors and their types")),
      ownType_(new Picker({}, "ownType", "The type of this tensor")),
      view_(new TensorView(document.workspace(), TensorView::Side::Difference)),
      hint_(makeParagraph(
          "Click a type in the plot to see what it does to each tensor. Nothing is written until you export.")) {
    auto* left = new Splitter(Qt::Vertical, "quantizeRows", {{tradeoff_, 390}, {makeTensorList(), 270}});
    left->setMinimumWidth(440);
    hint_->setAlignment(Qt::AlignCenter);
    hint_->setObjectName("quantizeHint");
    hint_->setContentsMargins(0, 0, 0, 12);
    QVBoxLayout* column =
        makeColumn({new Splitter(Qt::Horizontal, "quantizeColumns", {{left, 560}, {view_, 560}}), hint_});
    column->setStretch(0, 1);
    setLayout(column);
    connect(&document, &Document::outcomeChanged, this, &QuantizePage::list);
    connect(&document, &Document::modelOpened, this, [this] {
        plan_ = nullptr; // Its rows are those of the model before.
        list();
    });
    connect(tradeoff_, &TradeoffPane::typeChosen, this, &QuantizePage::recipeWanted);
    connect(table_, &Table::itemChosen, this, [this] { showWeight(true); });
    connect(ownType_, &Picker::activated, this, &QuantizePage::setOwnType);
}

QWidget* QuantizePage::makeTensorList() {
    summary_->setObjectName("quantizeSummary");
    table_->setTextElideMode(Qt::ElideLeft);
    ownType_->setToolTip("Skip the selected tensor, or give it a type of its own");
    ownType_->setFixedWidth(170);
    QHBoxLayout* header = makeRow({summary_, ownType_});
    header->setStretch(0, 1);
    QFrame* panel = makeFrame("panel");
    panel->setLayout(makeColumn({header, table_}, 4, {14, 8, 10, 0}));
    return panel;
}

bool QuantizePage::isSettled() const {
    return tradeoff_->isSettled() && view_->isSettled();
}

void QuantizePage::showEvent(QShowEvent* /*event*/) {
    list();
}

void QuantizePage::list() {
    if (!isVisible() || (document_.isPlanning() && plan_)) {
        return;
    }
    const auto plan = document_.recipe().quantizes() && !document_.isPlanning() ? document_.plan() : nullptr;
    const bool isNewPlan = std::exchange(plan_, plan) != plan;
    view_->setVisible(plan != nullptr);
    hint_->setVisible(!plan);
    table_->parentWidget()->setVisible(plan != nullptr);
    if (!plan) {
        items_.clear();
        table_->setItems({}, {});
        view_->setSubject({}, true);
        return;
    }
    const Model& source = *document_.opened()->model;
    std::vector<size_t> items;
    for (size_t index = 0; index < source.weights.size(); ++index) {
        const Weight& weight = plan->edited.model.weights[index];
        if (!weight.isDropped && parametersIn(weight) > 0 && weight.values->shape().size() > 1) {
            items.push_back(index);
        }
    }
    summary_->setText(summaryOf(*plan));
    if (std::exchange(items_, items) == items) {
        table_->setColumns(columnsFor(source, plan, document_.outcome()));
    } else {
        table_->setItems(columnsFor(source, plan, document_.outcome()), items);
        const auto packed = std::ranges::find_if(
            items, [&](size_t index) { return plan->edited.model.weights[index].packing != nullptr; });
        table_->selectRow(packed != items.end() ? static_cast<int>(packed - items.begin()) : 0);
    }
    if (isNewPlan) {
        showWeight(false);
    }
}

void QuantizePage::showWeight(bool isAnother) {
    const std::optional<size_t> item = table_->currentItem();
    if (!plan_ || !item) {
        return;
    }
    TensorView::Subject subject =
        subjectOf({plan_, &plan_->edited.model}, *item, document_.opened()->model->weights[*item]);
    subject.alwaysShowsLevels = true;
    view_->setSubject(std::move(subject), isAnother);
    offerOwnTypes(globWithin(document_.recipe(), *plan_, *item));
}

void QuantizePage::offerOwnTypes(const std::string& glob) {
    const QuantizeStep* step = document_.recipe().quantization();
    if (step == nullptr || findQuantizationType(step->type) == nullptr) {
        return;
    }
    ownType_->clear();
    ownType_->addItems({"This tensor: as usual", "This tensor: skipped"});
    for (const std::string_view type : runtimeOf(requireQuantizationType(step->type)).tensorTypes()) {
        ownType_->addItem("This tensor: " + shown(type), shown(type));
    }

    const auto own = std::ranges::find(step->tensorTypes, glob, &QuantizeStep::TensorType::glob);
    ownType_->setCurrentIndex(std::ranges::count(step->selection.skip, glob) > 0 ? skipChoice
                              : own != step->tensorTypes.end()                   ? ownType_->findData(shown(own->type))
                                                                                 : usualChoice);
}

void QuantizePage::setOwnType() {
    const std::optional<size_t> item = table_->currentItem();
    Recipe recipe = document_.recipe();
    const auto found = std::ranges::find_if(
        recipe.steps, [](const Step& step) { return step.enabled && std::holds_alternative<QuantizeStep>(step.edit); });
    if (!plan_ || document_.isPlanning() || !item || found == recipe.steps.end()) {
        return;
    }
    auto& step = std::get<QuantizeStep>(found->edit);
    const std::string glob = globWithin(recipe, *plan_, *item);
    std::erase(step.selection.skip, glob);
    std::erase_if(step.tensorTypes, [&](const QuantizeStep::TensorType& own) { return own.glob == glob; });
    if (ownType_->currentIndex() == skipChoice) {
        step.selection.skip.push_back(glob);
    } else if (ownType_->currentIndex() != usualChoice) {
        step.tensorTypes.push_back({glob, ownType_->currentData().toString().toStdString()});
    }
    document_.setRecipe(recipe, "Change a tensor's type");
}

} // namespace ws
