#include "recipe/recipe_panel.h"

#include "common/widgets.h"
#include "recipe/result_panel.h"
#include "recipe/step_form.h"

#include <QCheckBox>

namespace ws {
namespace {

struct StepKind {
    const char* label;
    const char* buttonName;
    StepForm* (*makeForm)();
    Edit initial;
};

/// In the order of `Edit`'s alternatives.
const std::array<StepKind, std::variant_size_v<Edit>>& stepKinds() {
    static const std::array<StepKind, std::variant_size_v<Edit>> kinds{{
        {"Prune", "addPrune", makePruneForm, PruneStep{.amount = {0.2}}},
        {"Pad", "addPad", makePadForm, PadStep{.meanRows = true}},
        {"Cast", "addCast", makeCastForm, CastStep()},
        {"Quantize", "addQuantize", makeQuantizeForm, QuantizeStep()},
    }};
    return kinds;
}

} // namespace

RecipePanel::RecipePanel(Document& document)
    : document_(document), cardColumn_(makeColumn({})),
      emptyHint_(makeParagraph(
          "Add a step to see what it would do. Nothing is written until you export, and the source never changes.")) {
    setProperty("kind", "panel");
    setMinimumWidth(320);
    auto* result = new ResultPanel(document);
    auto* steps = new QWidget;
    steps->setLayout(makeColumn({emptyHint_, cardColumn_, new Remarks(document), nullptr}, 8, {12, 0, 12, 10}));
    setLayout(makeColumn(
        {makeColumn({makeHeader(), makeAddButtons()}, 6, {12, 8, 12, 10}), makeScrollArea(steps), result}, 0));
    connect(result, &ResultPanel::exportWanted, this, &RecipePanel::exportWanted);
    connect(&document, &Document::recipeChanged, this, &RecipePanel::showRecipe);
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
    QHBoxLayout* row = makeRow({}, 5);
    for (const StepKind& kind : stepKinds()) {
        QPushButton* button = makeButton(QString("+ ") + kind.label, kind.buttonName, "compact");
        row->addWidget(button);
        addQuantize_ = std::holds_alternative<QuantizeStep>(kind.initial) ? button : addQuantize_;
        connect(button, &QPushButton::clicked, this, [this, &kind] {
            Recipe recipe = document_.recipe();
            recipe.steps.insert(recipe.steps.begin() + static_cast<ptrdiff_t>(recipe.positionFor(kind.initial)),
                                {kind.initial});
            document_.setRecipe(recipe, QString("Add %1 step").arg(QString(kind.label).toLower()));
        });
    }
    return row;
}

RecipePanel::Card RecipePanel::makeCard(size_t position, size_t kind) {
    const Card card{kind, makeFrame("card"), new QCheckBox, makeParagraph({}, "heading"), stepKinds()[kind].makeForm()};
    card.enabled->setObjectName("stepEnabled");
    card.enabled->setAccessibleName("Use this step");
    QPushButton* remove = makeButton("×", "removeStep", "quiet");
    remove->setAccessibleName("Remove this step");
    remove->setToolTip(remove->accessibleName());
    QHBoxLayout* header = makeRow({card.enabled, card.title, remove}, 7);
    header->setStretch(1, 1);
    card.frame->setLayout(makeColumn({header, makeRow({card.form}, 0, {0, 0, 6, 0})}, 4, {10, 4, 4, 10}));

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

void RecipePanel::showRecipe() {
    const std::vector<Step>& steps = document_.recipe().steps;
    // Cards are kept where the kind of step is the same, so that a slider survives its own changes.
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
    for (size_t position = 0; position < steps.size(); ++position) {
        const Step& step = steps[position];
        if (position == cards_.size()) {
            cards_.push_back(makeCard(position, step.edit.index()));
        }
        cards_[position].title->setText(shown(step.summary()));
        cards_[position].enabled->setChecked(step.enabled);
        cards_[position].form->setEdit(step.edit);
        cards_[position].form->setVisible(step.enabled);
        hasQuantize = hasQuantize || std::holds_alternative<QuantizeStep>(step.edit);
    }
    addQuantize_->setEnabled(!hasQuantize);
    emptyHint_->setVisible(steps.empty());
}

} // namespace ws
