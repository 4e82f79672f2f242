#include "structure/structure_page.h"

#include "common/progress_strip.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "export/refusals.h"
#include "structure/diagram_view.h"
#include "structure/drawing_painter.h"
#include "study/diagram/step_limit.h"
#include "tokenizer/texts.h"

#include <QCheckBox>
#include <QFileDialog>
#include <QMenu>

namespace ws {

StructurePage::StructurePage(Document& document)
    : document_(document), view_(new DiagramView), title_(new ElidedLabel("heading")),
      colour_(makeCompactPicker({"Colour: part", "Colour: type", "Colour: size", "Colour: health", "Colour: sparsity",
                                 "Colour: damage", "Colour: expert use"},
                                "structureColour", "What the colour shows")),
      everyLayer_(new QCheckBox("Every layer")), error_(new Banner("error", "structureError")),
      drawer_(document.workspace(), Priority::Interactive), measurer_(document.workspace(), Priority::Background),
      limiter_(document.workspace(), Priority::Interactive) {
    QVBoxLayout* column =
        makeColumn({makeColumn({makeHeader(), makeMeasuringRow(), error_}, 4, {14, 8, 14, 0}), view_}, 0);
    column->setStretch(1, 1);
    setLayout(column);

    connect(view_, &DiagramView::resized, this, &StructurePage::draw);
    connect(view_, &DiagramView::menuWanted, this, &StructurePage::showMenu);
    connect(view_, &DiagramView::spotOpened, this,
            [this](const DiagramSpot& spot) { Q_EMIT weightChosen(spot.weights().front()); });
    connect(everyLayer_, &QCheckBox::toggled, this, &StructurePage::draw);
    connect(colour_, &Picker::currentIndexChanged, this, &StructurePage::measure);
    connect(theme::notifier(), &theme::Notifier::changed, this, &StructurePage::draw);
    connect(&document, &Document::planChanged, this, &StructurePage::draw);
    connect(&document, &Document::listingChanged, this, [this] {
        drawer_.abandon();
        limiter_.abandon();
        view_->setDiagram(nullptr);
        measured_ = {};
        measure();
    });
    const auto followValues = [this] {
        if (colouring() == ColourBy::Sparsity || colouring() == ColourBy::Damage) {
            draw();
        }
    };
    connect(&document, &Document::outcomeChanged, this, followValues);
    connect(&document.scanner(), &Scanner::progressed, this, followValues);
    connect(&measurer_, &Worker::busyChanged, this, &StructurePage::showMeasuring);
    for (const Worker* worker : {&drawer_, &measurer_, &limiter_}) {
        connect(worker, &Worker::failed, this, [this](const QString& message) {
            error_->setMessage(shown(withoutPath(message.toStdString(), *document_.opened()->model)));
        });
    }
}

QLayout* StructurePage::makeHeader() {
    title_->setObjectName("structureTitle");
    everyLayer_->setObjectName("structureEveryLayer");
    everyLayer_->setToolTip("Otherwise repeated layers are folded into one, and a block's figures are their total");
    QPushButton* out = makeButton("−", "structureZoomOut", "quiet");
    QPushButton* in = makeButton("+", "structureZoomIn", "quiet");
    QPushButton* fit = makeButton("Fit", "structureFit", "quiet");
    QPushButton* save = makeButton("Save…", "structureSave", "quiet");
    out->setAccessibleName("Zoom out");
    in->setAccessibleName("Zoom in");
    save->setToolTip("As SVG or PNG");
    constexpr double factor = 1.4;
    connect(out, &QPushButton::clicked, view_, [this] { view_->zoom(1 / factor); });
    connect(in, &QPushButton::clicked, view_, [this] { view_->zoom(factor); });
    connect(fit, &QPushButton::clicked, view_, &DiagramView::fit);
    connect(save, &QPushButton::clicked, this, [this] {
        if (const DiagramPtr drawn = diagram()) {
            Q_EMIT saveWanted(drawn);
        }
    });
    QHBoxLayout* row = makeRow({title_, everyLayer_, colour_, makeRow({out, in, fit, save}, 0)}, 10);
    row->setStretch(0, 1);
    return row;
}

QWidget* StructurePage::makeMeasuringRow() {
    state_ = new ElidedLabel("caption");
    state_->setObjectName("structureState");
    stop_ = makeButton({}, "structureStop", "link");
    chooseText_ = makeButton("Another text…", "structureText", "link");
    auto* progress = new ProgressStrip(measurer_, true);
    progress->setFixedWidth(180);
    progress->hide();
    connect(&measurer_, &Worker::busyChanged, progress, [this, progress] { progress->setVisible(measurer_.isBusy()); });
    connect(stop_, &QPushButton::clicked, this, [this] { measurer_.isBusy() ? measurer_.requestStop() : measure(); });
    connect(chooseText_, &QPushButton::clicked, this, [this] {
        if (const QString path = QFileDialog::getOpenFileName(this, "Choose a text"); !path.isEmpty()) {
            document_.addInput(text_ = path.toStdString());
            measured_.expertCounts = nullptr;
            measure();
        }
    });
    QHBoxLayout* row = makeRow({state_, progress, stop_, chooseText_});
    row->setStretch(0, 1);
    measuring_ = new QWidget;
    measuring_->setLayout(row);
    measuring_->hide();
    return measuring_;
}

const DiagramPtr& StructurePage::diagram() const {
    return view_->diagram();
}

ColourBy StructurePage::colouring() const {
    return static_cast<ColourBy>(colour_->currentIndex());
}

void StructurePage::showEvent(QShowEvent* /*event*/) {
    draw();
}

void StructurePage::focusInEvent(QFocusEvent* /*event*/) {
    view_->setFocus();
}

void StructurePage::draw() {
    if (!isVisible() || !document_.listed()) {
        return;
    }
    // Findings and routing are those of the file, and a list of stored codes has no structure.
    const Listing& counted = *document_.counted();
    const bool isStored = document_.listed()->isStored;
    const bool isOfFile = isStored || colouring() == ColourBy::Health || colouring() == ColourBy::ExpertUse;
    const ModelPtr model = isOfFile ? counted.model : document_.edited();
    const bool folds = !everyLayer_->isChecked();
    ShadingSources sources = measured_;
    sources.survey = isStored ? Survey{counted.model, counted.scan} : document_.survey();
    drawer_.run(
        [model, folds, sources, by = colouring(), colours = themeColours(), width = view_->roomForDiagram(),
         known = structure_ && structure_->model == model && isFolded_ == folds ? structure_ : nullptr](Job& job) {
            const StructurePtr structure = known ? known : structureOf(job, model, folds);
            return std::pair(structure, std::make_shared<const Diagram>(structure, BlockShading(structure, by, sources),
                                                                        colours, width));
        },
        [this, folds](const std::pair<StructurePtr, DiagramPtr>& drawn) {
            structure_ = drawn.first;
            isFolded_ = folds;
            QString figures = shown(structure_->figuresOf(structure_->root));
            title_->setToolTip(figures);
            while (figures.contains(", ") && title_->fontMetrics().horizontalAdvance(figures) > title_->width()) {
                figures.truncate(figures.lastIndexOf(", "));
            }
            title_->setText(figures);
            view_->setDiagram(drawn.second);
            showMeasuring();
        },
        Worker::Running::Finish);
}

void StructurePage::measure() {
    measurer_.abandon();
    error_->setMessage({});
    if (!document_.listed()) {
        return;
    }
    const ModelPtr model = document_.counted()->model;
    if (colouring() == ColourBy::Health && !measured_.findings) {
        measurer_.run(
            [model](Job& job) { return std::make_shared<const std::vector<Finding>>(checkHealth(job, *model)); },
            [this](const auto& findings) {
                measured_.findings = findings;
                draw();
            });
    } else if (colouring() == ColourBy::ExpertUse && !measured_.expertCounts) {
        measurer_.run(
            [model, path = text_](Job& job) {
                const std::string text = path.empty() ? std::string(builtInEvaluationText()) : readProse(path);
                return std::make_shared<const ExpertCounts>(
                    countExpertUse(job, *model, text, {.fallsBackToCpu = true}));
            },
            [this](const auto& counts) {
                measured_.expertCounts = counts;
                draw();
            });
    }
    showMeasuring();
    draw();
}

void StructurePage::showMeasuring() {
    const bool countsUse = colouring() == ColourBy::ExpertUse;
    const bool isMissing = countsUse ? !measured_.expertCounts : colouring() == ColourBy::Health && !measured_.findings;
    std::string state;
    if (countsUse && measured_.expertCounts) {
        state = fmt::format("Counted on {} of {}.", countOf(measured_.expertCounts->tokens, "token"),
                            text_.empty() ? "the built-in text" : text_.filename().string());
    } else if (colouring() == ColourBy::Damage && document_.recipe().steps.empty()) {
        state = "Add a step to the recipe to see what it does to each block.";
    } else if ((colouring() == ColourBy::Damage || colouring() == ColourBy::Sparsity) && document_.outcome() &&
               document_.outcome()->isEstimate) {
        state = "The recipe's figures are estimates, until the exact ones are in.";
    } else if (colouring() == ColourBy::Health && measured_.findings &&
               std::ranges::any_of(*measured_.findings, [](const Finding& finding) { return !finding.weight; })) {
        state = "The Health page also has findings that belong to no block.";
    } else if (structure_ && structure_->isOrderInferred) {
        state = "The order is inferred from the tensors' names.";
    }
    state_->setText(shown(state));
    stop_->setText(measurer_.isBusy() ? "Stop" : "Measure");
    stop_->setVisible(isMissing);
    chooseText_->setVisible(countsUse && structure_ && structure_->hasExperts);
    measuring_->setVisible(isMissing || !state.empty());
}

void StructurePage::showMenu(const DiagramSpot& spot, QPoint place) {
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    // Its entries hold positions in this model, and steps of this recipe.
    connect(&document_, &Document::listingChanged, menu, &QMenu::close);
    connect(&document_, &Document::recipeChanged, menu, &QMenu::close);
    const WeightList weights = spot.weights();
    const ModelPtr model = diagram()->structure().model;
    if (spot.hasTensor()) {
        menu->addAction("Open the tensor", this, [this, weight = weights.front()] { Q_EMIT weightChosen(weight); });
        menu->addSeparator();
    }
    // A step cannot take one expert out of a stack.
    const bool isInStack =
        spot.kind == DiagramSpot::Kind::Expert && model->weights[weights.front()].values->shape().size() > 2;
    const QString what = isInStack ? "this layer's experts" : "this block";
    const auto offer = [&](const QString& text, const Recipe& recipe, size_t step, bool skips) {
        menu->addAction(text, this, [this, recipe, step, model, weights, skips] {
            limitStep(recipe, step, model, weights, skips);
        });
    };
    Recipe recipe = document_.recipe();
    for (size_t step = 0; step < recipe.steps.size(); ++step) {
        if (selectionOf(recipe.steps[step].edit) != nullptr) {
            const QString name = shown(fmt::format("step {} ({})", step + 1, elided(recipe.steps[step].summary(), 40)))
                                     .replace('&', "&&");
            offer("Limit " + name + " to " + what, recipe, step, false);
            offer("Skip " + what + " in " + name, recipe, step, true);
            menu->addSeparator();
        }
    }
    const auto offerNew = [&](const QString& verb, const Edit& edit) {
        Recipe longer = recipe;
        const size_t step = longer.positionFor(edit);
        longer.steps.insert(longer.steps.begin() + static_cast<ptrdiff_t>(step), {edit});
        offer(verb + " only " + what, longer, step, false);
    };
    offerNew("Prune", PruneStep{{0.25}});
    if (!recipe.quantizes()) {
        offerNew("Quantize", document_.newQuantizeStep());
    }
    menu->popup(place);
}

void StructurePage::limitStep(const Recipe& recipe, size_t step, const ModelPtr& model, const WeightList& weights,
                              bool skips) {
    error_->setMessage({});
    limiter_.run([=, source = document_.opened()->model](
                     Job& job) { return withStepLimited(job, *source, recipe, step, *model, weights, skips); },
                 [this, skips, before = document_.recipe()](const Recipe& limited) {
                     if (document_.recipe() != before) {
                         error_->setMessage("The recipe has changed meanwhile; choose the block again.");
                         return;
                     }
                     document_.setRecipe(limited, skips ? "Skip a block" : "Limit a step to a block");
                     Q_EMIT recipeWanted();
                 });
}

} // namespace ws
