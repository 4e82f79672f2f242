#include "plan/plan_page.h"

#include "common/widgets.h"
#include "plan/memory_bars.h"
#include "plan/plan_form.h"

namespace ws {
namespace {

QWidget* makeCard(std::initializer_list<LayoutPart> parts) {
    QFrame* card = makeFrame("sheet");
    card->setLayout(makeColumn(parts, 10, {18, 14, 18, 16}));
    return card;
}

QLabel* named(const char* name, QLabel* label) {
    label->setObjectName(name);
    return label;
}

MemoryBars::Bar barOf(const DeviceFit& fit) {
    using enum MemoryBars::Tone;
    return {shown(fit.device.name),
            shown(fmt::format("{} of {}  ·  {}", formatBytes(fit.use.total()), formatBytes(fit.device.bytes),
                              fit.margin())),
            shown(fit.headline()),
            std::array{Good, Doubtful, Doubtful, Bad}[static_cast<size_t>(fit.verdict)],
            fit.use,
            fit.device.bytes};
}

void showVariants(const std::vector<PlanVariant>& variants, MemoryBars& view, QWidget& card) {
    int64_t largest = 0;
    for (const PlanVariant& variant : variants) {
        largest = std::max(largest, variant.rank.total());
    }
    std::vector<MemoryBars::Bar> bars;
    bars.reserve(variants.size());
    for (const PlanVariant& variant : variants) {
        bars.push_back({shown(variant.label), variant.isChosen ? "as planned" : "",
                        shown(formatBytes(variant.rank.total())), MemoryBars::Tone::Plain, variant.rank, largest});
    }
    card.setVisible(!bars.empty());
    view.setBars(std::move(bars));
}

} // namespace

PlanPage::PlanPage(Document& document)
    : document_(document), form_(new PlanForm), problem_(new Banner("error", "planProblem")),
      warnings_(new Banner("warning", "planWarnings")), planner_(document.workspace(), Priority::Interactive),
      detector_(document.workspace(), Priority::Interactive) {
    results_ = makeResults();
    results_->hide();
    auto* content = new QWidget;
    content->setLayout(makeColumn({problem_, results_, nullptr}, 12, {18, 16, 18, 16}));
    QWidget* area = makeScrollArea(content);
    area->setMinimumWidth(560);
    setLayout(makeRow({form_, area}, 0));
    connect(form_, &PlanForm::changed, this, &PlanPage::replan);
    connect(&document, &Document::planChanged, this, &PlanPage::replan);
    connect(&document, &Document::listingChanged, this, &PlanPage::replan);
    connect(&planner_, &Worker::failed, this, &PlanPage::showProblem);
    connect(&detector_, &Worker::failed, this, &PlanPage::showProblem);
    detector_.run([](Job&) { return detectMemoryDevices(); },
                  [this](const std::vector<MemoryDevice>& devices) {
                      devices_ = devices;
                      showPlan();
                  });
}

QWidget* PlanPage::makeSummary() {
    total_ = named("planTotal", makeLabel({}, "hero"));
    totalCaption_ = named("planCaption", makeParagraph());
    QHBoxLayout* figures = makeRow({}, 10);
    for (size_t part = 0; part < memoryParts.size(); ++part) {
        PartFigure& figure = parts_[part] = {new QWidget, makeLabel({}, "title"), makeParagraph({}, "caption")};
        figure.value->setObjectName(QString("plan_") + memoryParts[part].key);
        figure.box->setLayout(
            makeColumn({makeRow({new MemorySwatch(part), makeLabel(memoryParts[part].label, "muted")}, 6), figure.value,
                        figure.detail, nullptr},
                       2));
        figure.box->setMaximumWidth(220);
        figures->addWidget(figure.box, 1);
    }
    figures->addStretch();
    return makeCard({makeColumn({total_, totalCaption_}, 0), makeColumn({figures}, 0, {0, 6, 0, 0})});
}

QWidget* PlanPage::makeResults() {
    loraSummary_ = makeParagraph({}, "heading");
    loraLine_ = named("planLoraLine", makeParagraph({}, "code"));
    loraLine_->setToolTip("What PEFT's print_trainable_parameters() would print");
    loraCard_ = makeCard({loraSummary_, loraLine_});
    deviceBars_ = new MemoryBars("planDevices", "The plan against each device's memory");
    stageBars_ = new MemoryBars("planStages", "The memory of a rank in each stage");
    stageCard_ = makeCard({makeLabel("A rank of each stage", "muted"), stageBars_});
    variantHeading_ = makeLabel({}, "muted");
    variantBars_ = new MemoryBars("planVariants", "The memory with other choices");
    variantCard_ = makeCard({variantHeading_, variantBars_});
    savingBars_ = new MemoryBars("planSavings", "The memory with checkpointing and sharding");
    savingCard_ = makeCard({makeLabel("By checkpointing and sharding", "muted"), savingBars_});
    notes_ = named("planNotes", makeParagraph());
    auto* results = new QWidget;
    results->setLayout(makeColumn({warnings_, makeSummary(), loraCard_,
                                   makeCard({makeLabel("Will it fit?", "muted"), deviceBars_, notes_}), savingCard_,
                                   stageCard_, variantCard_},
                                  12));
    return results;
}

void PlanPage::showEvent(QShowEvent* /*event*/) {
    replan();
}

void PlanPage::replan() {
    if (!isVisible() || !document_.opened() || document_.isPlanning()) {
        return;
    }
    const bool isEdited = std::ranges::any_of(document_.recipe().steps, &Step::enabled);
    MemorySubject subject{document_.opened()->model, document_.base(), isEdited};
    if (const auto& exported = document_.plan(); isEdited && exported) {
        subject.model = {exported, &exported->edited.model};
    } else if (isEdited) {
        planner_.abandon();
        // Just after a reload there is neither a plan nor a problem.
        if (!document_.problem().isEmpty()) {
            showProblem("The recipe cannot be applied, so there is nothing to plan. " + document_.problem());
        }
        return;
    }
    // A recipe takes only the adapter, and leaves the base as its file holds it.
    subject.isExported = isEdited && !subject.base;
    planner_.run(
        [subject, request = form_->request()](Job&) {
            const auto plan = std::make_shared<const MemoryPlan>(planMemory(subject, request));
            return std::tuple(plan, variantsOf(subject, *plan), savingsOf(subject, *plan));
        },
        [this, isEdited](const auto& planned) {
            const auto& [plan, variants, savings] = planned;
            plan_ = plan;
            followsRecipe_ = isEdited;
            form_->showDefaults(*plan_);
            variantHeading_->setText(plan->request.training ? "By optimizer" : "By context");
            showVariants(variants, *variantBars_, *variantCard_);
            showVariants(savings, *savingBars_, *savingCard_);
            showPlan();
        });
}

void PlanPage::showProblem(const QString& problem) {
    plan_ = nullptr;
    results_->hide();
    problem_->setMessage(problem);
}

void PlanPage::showPlan() {
    if (!plan_) {
        return;
    }
    const MemoryPlan& plan = *plan_;
    problem_->setMessage({});
    warnings_->setMessages(plan.warnings);
    showSummary(plan);
    showStages(plan);
    loraCard_->setVisible(plan.lora.has_value());
    if (plan.lora) {
        loraSummary_->setText(shown(plan.lora->summary()));
        loraLine_->setText(shown(plan.lora->peftLine()));
    }
    std::vector<MemoryDevice> devices = devices_;
    if (const std::optional<MemoryDevice> supposed = form_->supposedGpu()) {
        devices.insert(devices.begin(), *supposed);
    }
    std::vector<MemoryBars::Bar> bars;
    std::ranges::transform(judgeFit(plan, devices), std::back_inserter(bars), barOf);
    deviceBars_->setBars(std::move(bars));
    QStringList notes{shown(plan.caveat())};
    std::ranges::transform(plan.notes, std::back_inserter(notes), shown);
    notes.append(devices_.empty() ? "Looking for devices…" : shown(lackOfGpus(plan, devices_)));
    notes.removeAll("");
    notes_->setText(notes.join('\n'));
    results_->show();
}

void PlanPage::showSummary(const MemoryPlan& plan) {
    const MemoryUse& use = plan.fullestRank();
    total_->setText((plan.isLowerBound ? "At least " : "≈ ") + shown(formatBytes(use.total())));
    std::string caption = plan.lora               ? "Estimated to train a LoRA"
                          : plan.request.training ? "Estimated to train"
                                                  : "Estimated to run";
    caption += followsRecipe_ ? ", after the recipe" : "";
    if (plan.ranks() > 1) {
        caption += fmt::format("\nOn the fullest of {} ranks, which take {} in all", plan.ranks(),
                               formatBytes(plan.allRanks().total()));
    }
    totalCaption_->setText(QString::fromStdString(caption));
    for (size_t part = 0; part < memoryParts.size(); ++part) {
        const std::string detail = plan.describe(memoryParts[part]);
        parts_[part].box->setVisible(!detail.empty());
        parts_[part].value->setText(
            plan.isUncounted(memoryParts[part]) ? "Unknown" : shown(formatBytes(use.*memoryParts[part].bytes)));
        parts_[part].detail->setText(shown(detail));
    }
}

void PlanPage::showStages(const MemoryPlan& plan) {
    std::vector<MemoryBars::Bar> bars;
    bars.reserve(plan.stages.size());
    const int64_t fullest = plan.fullestRank().total();
    for (const PipelineStage& stage : plan.stages) {
        const char* first = bars.empty() ? "input and " : "";
        const char* last = bars.size() + 1 == plan.stages.size() ? " and output" : "";
        bars.push_back(
            {QString("Stage %1").arg(bars.size()),
             shown(fmt::format("{}layer{} {}{}", first, stage.layers > 1 ? "s" : "", stage.layerRange(), last)),
             shown(formatBytes(stage.rank.total())), MemoryBars::Tone::Plain, stage.rank, fullest});
    }
    stageCard_->setVisible(bars.size() > 1);
    stageBars_->setBars(std::move(bars));
}

} // namespace ws
