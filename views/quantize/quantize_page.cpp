#include "quantize/quantize_page.h"

#include "common/splitter.h"
#include "common/table.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "quantize/importance_saver.h"
#include "quantize/size_pane.h"
#include "quantize/tradeoff_pane.h"
#include "study/tensor_choice.h"
#include "tensor/tensor_page.h"

#include <QApplication>
#include <QStackedWidget>

namespace ws {
namespace {

using Number = std::optional<double>;

/// `outcome` may be null, or lag behind the plan for a moment.
std::vector<Table::Column> columnsFor(const std::shared_ptr<const ExportPlan>& plan,
                                      const std::shared_ptr<const Outcome>& outcome) {
    const auto at = [plan](size_t item) -> const Weight& { return plan->edited.model.weights[item]; };
    const auto errorOf = [outcome](size_t item) {
        const auto change = outcome && item < outcome->weights.size() ? outcome->weights[item].change : std::nullopt;
        return change ? Number(change->rmse()) : Number();
    };
    double largest = 0;
    std::set<std::string> types{"Type"};
    for (size_t item = 0; item < plan->edited.model.weights.size(); ++item) {
        largest = std::max(largest, errorOf(item).value_or(0));
        types.insert(typeWithFallBack(at(item)));
    }
    int typeWidth = 0;
    for (const std::string& type : types) {
        typeWidth = std::max(typeWidth, QFontMetrics(QApplication::font()).horizontalAdvance(shown(type)) + 16);
    }
    std::vector<Table::Column> columns{
        {"Tensor", 0, [at](size_t item) { return at(item).name; }},
        {"Type", typeWidth, [at](size_t item) { return typeWithFallBack(at(item)); }},
        {"Bits", 50, [at](size_t item) { return fmt::format("{:.2f}", bitsOf(at(item))); },
         [at](size_t item) { return Number(bitsOf(at(item))); }},
        {"RMSE", 84,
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

} // namespace

QuantizePage::QuantizePage(Document& document)
    : document_(document), tradeoff_(new TradeoffPane(document)), size_(new SizePane(document)),
      importance_(new ImportanceSaver(document)), summary_(makeParagraph({}, "heading")),
      table_(new Table("quantizedTensors", "The tensors and their types")),
      ownType_(makeCompactPicker({}, "ownType", "The type of this tensor")),
      view_(new TensorView(document.workspace(), TensorView::Side::Difference)),
      hint_(makeParagraph(
          "Click a type in the plot to see what it does to each tensor. Nothing is written until you export.")) {
    auto* left = new Splitter(Qt::Vertical, "quantizeRows", {{makeChooser(), 430}, {makeTensorList(), 230}});
    left->setMinimumWidth(400);
    hint_->setAlignment(Qt::AlignCenter);
    hint_->setObjectName("quantizeHint");
    hint_->setContentsMargins(0, 0, 0, 12);
    QVBoxLayout* column =
        makeColumn({new Splitter(Qt::Horizontal, "quantizeColumns", {{left, 560}, {view_, 560}}), hint_});
    column->setStretch(0, 1);
    setLayout(column);
    connect(&document, &Document::outcomeChanged, this, &QuantizePage::list);
    connect(&document, &Document::modelOpened, this, [this] {
        plan_ = nullptr; // Its rows belong to the previous model.
        list();
    });
    connect(tradeoff_, &TradeoffPane::typeChosen, this, &QuantizePage::recipeWanted);
    connect(size_, &SizePane::typesChosen, this, &QuantizePage::recipeWanted);
    connect(table_, &Table::itemChosen, this, [this] { showWeight(true); });
    connect(ownType_, &Picker::activated, this, &QuantizePage::setOwnType);
}

QWidget* QuantizePage::makeChooser() {
    QPushButton* byType = makeButton("Choose a type", "quantizeByType", "toggle");
    QPushButton* bySize = makeButton("Fit a size", "quantizeBySize", "toggle");
    auto* panes = new QStackedWidget;
    panes->addWidget(tradeoff_);
    panes->addWidget(size_);
    connect(byType, &QPushButton::clicked, this, [panes] { panes->setCurrentIndex(0); });
    connect(bySize, &QPushButton::clicked, this, [panes] { panes->setCurrentIndex(1); });
    auto* chooser = new QWidget;
    chooser->setLayout(
        makeColumn({makeRow({makeSwitch({byType, bySize}), nullptr, importance_->button()}, 0, {14, 8, 10, 0}),
                    importance_, panes},
                   0));
    return chooser;
}

QWidget* QuantizePage::makeTensorList() {
    summary_->setObjectName("quantizeSummary");
    table_->setTextElideMode(Qt::ElideLeft);
    ownType_->setToolTip("Skip the selected tensor, or override its type");
    QHBoxLayout* header = makeRow({summary_, ownType_});
    header->setStretch(0, 1);
    QFrame* panel = makeFrame("panel");
    panel->setLayout(makeColumn({header, table_}, 4, {14, 8, 10, 0}));
    return panel;
}

bool QuantizePage::isSettled() const {
    return tradeoff_->isSettled() && size_->isSettled() && importance_->isSettled() && view_->isSettled();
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
    const std::vector<size_t> items = listedMatrices(*plan);
    summary_->setText(shown(quantizedSummary(*plan)));
    if (std::exchange(items_, items) == items) {
        table_->setColumns(columnsFor(plan, document_.outcome()));
    } else {
        table_->setItems(columnsFor(plan, document_.outcome()), items);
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
    TensorView::Subject subject = subjectOf({plan_, &plan_->edited.model}, *item,
                                            openedFormOf(*document_.opened()->model, plan_->edited.model, *item));
    subject.alwaysShowsLevels = true;
    subject.runsModel = document_.recipe().calibrates();
    view_->setSubject(std::move(subject), isAnother);
    offerOwnTypes(*item);
}

void QuantizePage::offerOwnTypes(size_t item) {
    const std::vector<TensorChoice> choices = tensorChoicesIn(document_.recipe());
    ownType_->clear();
    for (const TensorChoice& choice : choices) {
        ownType_->addItem("This tensor: " + shown(choice.label()), shown(choice.type));
    }
    const auto current = std::ranges::find(choices, choiceFor(document_.recipe(), *plan_, item));
    ownType_->setCurrentIndex(static_cast<int>(current - choices.begin()));
}

void QuantizePage::setOwnType() {
    const std::optional<size_t> item = table_->currentItem();
    const std::vector<TensorChoice> choices = tensorChoicesIn(document_.recipe());
    const auto chosen = static_cast<size_t>(ownType_->currentIndex());
    if (plan_ && !document_.isPlanning() && item && chosen < choices.size()) {
        document_.setRecipe(withChoice(document_.recipe(), *plan_, *item, choices[chosen]), "Change a tensor's type");
    }
}

} // namespace ws
