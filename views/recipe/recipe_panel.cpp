#include "recipe/recipe_panel.h"

#include "common/widgets.h"
#include "recipe/curve_pane.h"
#include "recipe/result_panel.h"
#include "recipe/step_form.h"
#include "recipe/touched_dialog.h"

#include <QCheckBox>
#include <QCoreApplication>
#include <QMenu>
#include <QStatusTipEvent>

namespace ws {
namespace {

struct StepKind {
    const char* label;
    const char* buttonName; ///< Null for one that is in the menu
    StepForm* (*makeForm)();
    Edit initial;
};

/// In the order of `Edit`'s alternatives.
const std::array<StepKind, std::variant_size_v<Edit>>& stepKinds() {
    static const std::array<StepKind, std::variant_size_v<Edit>> kinds{{
        {"Prune single weights (unstructured)", nullptr, makePruneForm, PruneStep{.amount = {0.2}}},
        {"Pad", "addPad", makePadForm, PadStep()},
        {"Cast to another type", nullptr, makeCastForm, CastStep()},
        {"Quantize", "addQuantize", makeQuantizeForm, QuantizeStep()},
        {"Prune channels, heads, layers or experts", nullptr, makeNarrowForm, NarrowStep()},
        {"Drop layers", nullptr, makeDropLayersForm, DropLayersStep{"-1"}},
        {"Rename or strip a prefix", nullptr, makeRenameForm, RenameStep()},
        {"Drop tensors", nullptr, makeDropForm, DropStep()},
        {"Edit metadata", nullptr, makeMetadataForm, MetadataStep()},
        {"Merge a LoRA adapter", nullptr, makeMergeForm, MergeStep()},
        {"Trim the vocabulary", nullptr, makeTrimVocabularyForm, TrimVocabularyStep()},
    }};
    return kinds;
}

/// It changes with every move of a slider, and a wrapping label tries many widths to suggest one.
class StepTitle final : public QLabel {
public:
    StepTitle() {
        setTextFormat(Qt::PlainText);
        setProperty("kind", "heading");
        setWordWrap(true);
    }

    QSize sizeHint() const override { return {1, fontMetrics().height()}; }
    QSize minimumSizeHint() const override { return sizeHint(); }
};

QPushButton* makeSign(const QString& sign, const char* name, const QString& meaning) {
    QPushButton* button = makeButton(sign, name, "sign");
    button->setAccessibleName(meaning);
    button->setToolTip(meaning);
    return button;
}

} // namespace

RecipePanel::RecipePanel(Document& document)
    : document_(document), cardColumn_(makeColumn({})),
      emptyHint_(makeParagraph(
          "Add a step to see what it would do. Nothing is written until you export, and the source never changes.")),
      keepMasks_(new QCheckBox("Export the masks, for further training")), curve_(new CurvePane(document)) {
    keepMasks_->setObjectName("keepMasks");
    keepMasks_->setToolTip("Write weight_orig and weight_mask, as torch.nn.utils.prune keeps them");
    keepMasks_->hide();
    setProperty("kind", "panel");
    setMinimumWidth(320);
    auto* result = new ResultPanel(document);
    auto* steps = new QWidget;
    steps->setLayout(
        makeColumn({emptyHint_, cardColumn_, keepMasks_, new Remarks(document), curve_, nullptr}, 8, {12, 0, 12, 10}));
    setLayout(makeColumn(
        {makeColumn({makeHeader(), makeAddButtons()}, 6, {12, 8, 12, 10}), makeScrollArea(steps), result}, 0));
    connect(result, &ResultPanel::exportWanted, this, &RecipePanel::exportWanted);
    connect(&document, &Document::recipeChanged, this, &RecipePanel::showRecipe);
    connect(&document, &Document::methodsChanged, this, &RecipePanel::showRecipe);
    connect(&document, &Document::modelOpened, this,
            [this] { padChoices_ = padChoicesFor(*document_.opened()->model); });
    connect(&document, &Document::planChanged, this, &RecipePanel::showTouched);
    connect(keepMasks_, &QCheckBox::clicked, this, [this](bool keepsMasks) {
        Recipe recipe = document_.recipe();
        recipe.keepsMasks = keepsMasks;
        document_.setRecipe(recipe, keepsMasks ? "Export the masks" : "Export the zeros");
    });
}

bool RecipePanel::isSettled() const {
    return curve_->isSettled();
}

QStringList RecipePanel::stepLabels() {
    QStringList labels;
    std::ranges::transform(stepKinds(), std::back_inserter(labels), &StepKind::label);
    return labels;
}

void RecipePanel::addStep(size_t kind) {
    const bool quantizes = std::holds_alternative<QuantizeStep>(stepKinds()[kind].initial);
    if (std::holds_alternative<PadStep>(stepKinds()[kind].initial)) {
        addEdit(padChoices_.first());
    } else if (!quantizes || addQuantize_->isEnabled()) {
        addEdit(quantizes ? document_.newQuantizeStep() : stepKinds()[kind].initial);
    }
}

void RecipePanel::addEdit(const Edit& edit) {
    Recipe recipe = document_.recipe();
    recipe.steps.insert(recipe.steps.begin() + static_cast<ptrdiff_t>(recipe.positionFor(edit)), {edit});
    document_.setRecipe(recipe, "Add step");
}

QLayout* RecipePanel::makeHeader() {
    QPushButton* undo = makeButton("Undo", "undo", "quiet");
    QPushButton* redo = makeButton("Redo", "redo", "quiet");
    const QUndoStack* history = &document_.undoStack();
    undo->setEnabled(false);
    redo->setEnabled(false);
    connect(undo, &QPushButton::clicked, history, &QUndoStack::undo);
    connect(redo, &QPushButton::clicked, history, &QUndoStack::redo);
    connect(history, &QUndoStack::canUndoChanged, undo, &QPushButton::setEnabled);
    connect(history, &QUndoStack::canRedoChanged, redo, &QPushButton::setEnabled);
    return makeRow({makeLabel("Recipe", "heading"), nullptr, undo, redo}, 0);
}

QLayout* RecipePanel::makeAddButtons() {
    QPushButton* prune = makeButton("+ Prune", "addPrune", "compact");
    prune->setToolTip("By the best method that applies to this model");
    connect(prune, &QPushButton::clicked, this, [this] { addEdit(document_.newPruning()); });
    QHBoxLayout* row = makeRow({prune}, 5);
    QPushButton* more = makeButton("More…", "addOther", "compact");
    auto* menu = new QMenu(more);
    for (size_t index = 0; index < stepKinds().size(); ++index) {
        const StepKind& kind = stepKinds()[index];
        const auto add = [this, index] { addStep(index); };
        if (kind.buttonName == nullptr) {
            menu->addAction(kind.label, this, add);
            continue;
        }
        QPushButton* button = makeButton(QString("+ ") + kind.label, kind.buttonName, "compact");
        row->addWidget(button);
        addQuantize_ = std::holds_alternative<QuantizeStep>(kind.initial) ? button : addQuantize_;
        connect(button, &QPushButton::clicked, this, add);
    }
    row->addWidget(more);
    connect(more, &QPushButton::clicked, menu,
            [more, menu] { menu->popup(more->mapToGlobal(more->rect().bottomLeft())); });
    return row;
}

RecipePanel::Card RecipePanel::makeCard(size_t position, size_t kind) {
    const Card card{kind,
                    makeFrame("card"),
                    new QCheckBox,
                    new StepTitle,
                    stepKinds()[kind].makeForm(),
                    makeSign("↑", "moveStepUp", "Move this step up"),
                    makeSign("↓", "moveStepDown", "Move this step down"),
                    makeButton({}, "showTouched", "link"),
                    makeButton("Use the selection", "useSelection", "link")};
    card.enabled->setObjectName("stepEnabled");
    card.enabled->setAccessibleName("Use this step");
    QPushButton* remove = makeSign("×", "removeStep", "Remove this step");

    card.useSelection->setToolTip("Apply this step to the tensors and modules that are selected in the tree");
    QHBoxLayout* header = makeRow({card.enabled, card.title, makeRow({card.up, card.down, remove}, 0)}, 7);
    header->setStretch(1, 1);
    card.frame->setLayout(makeColumn(
        {header, makeColumn({card.form, makeRow({card.touched, nullptr, card.useSelection})}, 5, {0, 0, 6, 0})}, 4,
        {10, 4, 4, 6}));
    card.useSelection->setVisible(card.form->hasSelection());

    connect(card.useSelection, &QPushButton::clicked, this, [this, form = card.form] {
        // An empty list of globs would select every tensor.
        if (document_.selection().empty()) {
            QStatusTipEvent tip("Choose rows in the tree first.");
            QCoreApplication::sendEvent(this, &tip);
        } else {
            form->takeOnly(document_.selection());
        }
    });
    connect(card.up, &QPushButton::clicked, this, [this, position] { moveStep(position, position - 1); });
    connect(card.down, &QPushButton::clicked, this, [this, position] { moveStep(position, position + 1); });
    connect(card.touched, &QPushButton::clicked, this, [this, position] {
        if (document_.plan() && !document_.isPlanning()) {
            (new TouchedDialog(document_, position, this))->open();
        }
    });
    connect(card.enabled, &QCheckBox::clicked, this, [this, position](bool enabled) {
        changeStep(
            position, [&](Step& step) { step.enabled = enabled; }, enabled ? "Switch step on" : "Switch step off", 0);
    });
    connect(card.form, &StepForm::edited, this, [this, position](const Edit& edit, quint64 gesture) {
        changeStep(position, [&](Step& step) { step.edit = edit; }, "Change step", gesture);
    });
    connect(remove, &QPushButton::clicked, this, [this, position] {
        Recipe recipe = document_.recipe();
        recipe.steps.erase(recipe.steps.begin() + static_cast<ptrdiff_t>(position));
        document_.setRecipe(recipe, "Remove step");
    });
    cardColumn_->addWidget(card.frame);
    return card;
}

void RecipePanel::changeStep(size_t position, const std::function<void(Step&)>& modify, const QString& description,
                             quint64 gesture) {
    Recipe recipe = document_.recipe();
    modify(recipe.steps[position]);
    document_.setRecipe(recipe, description, gesture);
}

void RecipePanel::moveStep(size_t from, size_t to) {
    Recipe recipe = document_.recipe();
    std::swap(recipe.steps[from], recipe.steps[to]);
    document_.setRecipe(recipe, "Move step");
}

void RecipePanel::showTouched() {
    const auto& plan = document_.plan();
    for (size_t position = 0; position < cards_.size() && !document_.isPlanning(); ++position) {
        const int64_t count = plan ? std::ssize(plan->edited.touched[position]) : 0;
        cards_[position].touched->setText("Touches " + shown(countOf(count, "tensor")));
        cards_[position].touched->setVisible(count > 0);
    }
}

void RecipePanel::showRecipe() {
    const std::vector<Step>& steps = document_.recipe().steps;
    // Cards are kept where the kind of step is the same, so that a slider is not destroyed while it is dragged.
    size_t kept = 0;
    while (kept < std::min(steps.size(), cards_.size()) && cards_[kept].kind == steps[kept].edit.index()) {
        ++kept;
    }
    for (; cards_.size() > kept; cards_.pop_back()) {
        // Losing the focus would report an edit to a step that is gone.
        cards_.back().form->disconnect(this);
        cards_.back().frame->setParent(nullptr);
        cards_.back().frame->deleteLater();
    }
    bool hasQuantize = false;
    bool prunes = false;
    bool isRenumbered = false;
    for (size_t position = 0; position < steps.size(); ++position) {
        const Step& step = steps[position];
        if (position == cards_.size()) {
            cards_.push_back(makeCard(position, step.edit.index()));
        }
        cards_[position].title->setText(shown(step.summary()));
        cards_[position].enabled->setChecked(step.enabled);
        cards_[position].form->offerMethods(document_.narrowingMethods());
        cards_[position].form->offerPadding(padChoices_);
        cards_[position].form->setEdit(step.edit);
        cards_[position].form->setVisible(step.enabled);
        cards_[position].up->setEnabled(position > 0);
        // The tree has the file's layer numbers, which would name other layers once some are dropped.
        cards_[position].useSelection->setEnabled(!isRenumbered);
        isRenumbered = isRenumbered || step.renumbers();
        cards_[position].down->setEnabled(position + 1 < steps.size());
        prunes = prunes || std::holds_alternative<PruneStep>(step.edit);
        hasQuantize = hasQuantize || std::holds_alternative<QuantizeStep>(step.edit);
    }
    addQuantize_->setEnabled(!hasQuantize);
    emptyHint_->setVisible(steps.empty());
    keepMasks_->setChecked(document_.recipe().keepsMasks);
    keepMasks_->setVisible(document_.recipe().keepsMasks || (prunes && !hasQuantize));
}

} // namespace ws
