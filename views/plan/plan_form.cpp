#include "plan/plan_form.h"

#include "common/number_box.h"
#include "common/widgets.h"

#include <QCheckBox>
#include <QLineEdit>
#include <QSlider>

#include <bit>

namespace ws {
namespace {

constexpr int longestContext = 100'000'000;

template <typename Row>
QStringList textsOf(std::span<const Row> rows, std::string_view Row::* column) {
    QStringList texts;
    for (const Row& row : rows) {
        texts.append(shown(row.*column));
    }
    return texts;
}

QLayout* labelled(const QString& label, QWidget* control) {
    return makeRow({makeLabel(label, "muted"), nullptr, control});
}

QWidget* makeGroup(const QString& heading, std::initializer_list<LayoutPart> rows) {
    auto* group = new QWidget;
    group->setLayout(makeColumn({makeLabel(heading, "heading"), makeColumn(rows, 6)}));
    return group;
}

QString hintOf(const std::vector<int64_t>& degrees) {
    QStringList numbers;
    for (const int64_t degree : degrees) {
        numbers.append(QString::number(degree));
    }
    return degrees.size() > 1 ? "These work: " + numbers.join(", ") : "Only 1 can be planned";
}

} // namespace

PlanForm::PlanForm() {
    setProperty("kind", "panel");
    setFixedWidth(280);
    run_ = makeButton("Run", "planRun", "toggle");
    QPushButton* train = makeButton("Train", "planTrain", "toggle");
    lora_ = makeButton("LoRA", "planLora", "toggle");
    QLayout* purposes = makeSwitch({run_, train, lora_});
    makeControls();
    cacheRow_ = new QWidget;
    cacheRow_->setLayout(labelled("KV cache", cacheType_));
    batchGroup_ = makeGroup(
        "Input", {labelled("Context, in tokens", context_), contextSlider_, labelled("Batch size", batch_), cacheRow_});
    dataRows_ = new QWidget;
    dataRows_->setLayout(makeColumn({labelled("Data", dataDegree_), labelled("Sharding", sharding_)}, 6));
    loraGroup_ = makeGroup("Adapter", {labelled("Rank", rank_), labelled("Targets", targets_),
                                       makeParagraph("Ends of module names, or all-linear", "caption")});
    trainingGroup_ = makeGroup("Training", {labelled("Optimizer", optimizer_), labelled("Precision", precision_),
                                            labelled("Attention", attention_), checkpoints_});
    auto* content = new QWidget;
    content->setLayout(
        makeColumn({purposes, batchGroup_, loraGroup_, trainingGroup_,
                    makeGroup("Parallel degrees", {dataRows_, labelled("Tensor", tensorDegree_), tensorHint_,
                                                   labelled("Pipeline", pipelineDegree_), pipelineHint_}),
                    makeGroup("Another GPU", {labelled("Memory", gibibytes_)}), nullptr},
                   14, {14, 14, 14, 14}));
    setLayout(makeColumn({makeScrollArea(content)}));
    for (const QPushButton* button : {run_, train, lora_}) {
        connect(button, &QPushButton::clicked, this, &PlanForm::showGroups);
        connect(button, &QPushButton::clicked, this, &PlanForm::changed);
    }
    showGroups();
}

void PlanForm::makeControls() {
    context_ = makeNumberBox("planContext", "Context, in tokens", 1, longestContext);
    disconnect(context_, nullptr, this, nullptr);
    connect(context_, &QSpinBox::valueChanged, this, &PlanForm::chooseContext);
    contextSlider_ = new QSlider(Qt::Horizontal);
    contextSlider_->setObjectName("planContextSlider");
    contextSlider_->setAccessibleName("Context, as a power of two");
    contextSlider_->setRange(7, 20);
    contextSlider_->setPageStep(1);
    connect(contextSlider_, &QSlider::valueChanged, this, [this](int power) { chooseContext(int64_t{1} << power); });
    batch_ = makeNumberBox("planBatch", "Sequences at once", 1, 1'000'000);
    cacheType_ = makePicker(QStringList("As computed") + textsOf(cacheTypes(), &CacheType::name), "planCacheType",
                            "The type of the cache");
    optimizer_ = makePicker(textsOf(optimizers(), &Optimizer::label), "planOptimizer", "Optimizer");
    precision_ = makePicker(textsOf(precisions(), &Precision::label), "planPrecision", "Precision");
    attention_ = makePicker({"As transformers", "Fused (SDPA, Flash)", "Eager"}, "planAttention", "Attention");
    checkpoints_ = new QCheckBox("Activation checkpointing");
    checkpoints_->setObjectName("planCheckpointing");
    connect(checkpoints_, &QCheckBox::toggled, this, &PlanForm::changed);
    dataDegree_ = makeNumberBox("planDataDegree", "Data-parallel degree", 1, largestDegree);
    sharding_ =
        makePicker(textsOf(shardings(), &Sharding::label), "planSharding", "What the data-parallel ranks divide");
    rank_ = makeNumberBox("planRank", "LoRA rank", 1, 65'536);
    rank_->setValue(static_cast<int>(LoraRequest().rank));
    targets_ = makeSearchBox("planTargets", "LoRA targets", "PEFT's default");
    targets_->setFixedWidth(optimizer_->width());
    connect(targets_, &QLineEdit::editingFinished, this, &PlanForm::changed);
    tensorDegree_ = makeNumberBox("planTensorDegree", "Tensor-parallel degree", 1, largestDegree);
    pipelineDegree_ = makeNumberBox("planPipelineDegree", "Pipeline-parallel degree", 1, largestDegree);
    tensorHint_ = makeParagraph({}, "caption");
    pipelineHint_ = makeParagraph({}, "caption");
    gibibytes_ = makeNumberBox("planMemory", "The memory of another GPU", 0, mostSupposedGibibytes);
    gibibytes_->setSuffix(" GiB");
    gibibytes_->setByteUnit(int64_t{1} << 30, Kilo::Binary);
    gibibytes_->setSpecialValueText("None");
    gibibytes_->setToolTip("Also judge a GPU that this machine does not have");
}

NumberBox* PlanForm::makeNumberBox(const char* name, const QString& accessibleName, int least, int most) {
    auto* box = new NumberBox;
    box->setObjectName(name);
    box->setAccessibleName(accessibleName);
    box->setRange(least, most);
    box->setButtonSymbols(QAbstractSpinBox::NoButtons);
    box->setAlignment(Qt::AlignRight);
    box->setKeyboardTracking(false);
    box->setFixedWidth(96);
    connect(box, &QSpinBox::valueChanged, this, &PlanForm::changed);
    return box;
}

Picker* PlanForm::makePicker(const QStringList& choices, const char* name, const QString& accessibleName) {
    auto* picker = new Picker(choices, name, accessibleName);
    picker->setFixedWidth(174);
    connect(picker, &Picker::activated, this, &PlanForm::changed);
    return picker;
}

void PlanForm::setContext(int64_t tokens) {
    const QSignalBlocker boxBlocker(context_);
    const QSignalBlocker sliderBlocker(contextSlider_);
    context_->setValue(static_cast<int>(std::min<int64_t>(tokens, longestContext)));
    contextSlider_->setValue(std::countr_zero(std::bit_floor(static_cast<uint64_t>(tokens))));
}

void PlanForm::chooseContext(int64_t tokens) {
    chosenContext_ = tokens;
    setContext(tokens);
    Q_EMIT changed();
}

void PlanForm::showGroups() {
    cacheRow_->setVisible(run_->isChecked());
    dataRows_->setVisible(!run_->isChecked());
    trainingGroup_->setVisible(!run_->isChecked());
    loraGroup_->setVisible(lora_->isChecked());
}

MemoryRequest PlanForm::request() const {
    const auto rowOf = [](const Picker* picker) { return static_cast<size_t>(picker->currentIndex()); };
    MemoryRequest request{.context = chosenContext_,
                          .batch = batch_->value(),
                          .tensorDegree = tensorDegree_->value(),
                          .pipelineDegree = pipelineDegree_->value()};
    if (run_->isChecked()) {
        if (rowOf(cacheType_) > 0) {
            request.cacheType = cacheTypes()[rowOf(cacheType_) - 1];
        }
        return request;
    }
    request.training = TrainingRequest{optimizers()[rowOf(optimizer_)],
                                       precisions()[rowOf(precision_)],
                                       std::nullopt,
                                       checkpoints_->isChecked(),
                                       rowOf(attention_) > 0 ? std::optional(rowOf(attention_) == 2) : std::nullopt,
                                       dataDegree_->value(),
                                       shardings()[rowOf(sharding_)]};
    if (lora_->isChecked()) {
        request.training->lora = LoraRequest{rank_->value(), parseLoraTargets(targets_->text().toStdString())};
    }
    return request;
}

std::optional<MemoryDevice> PlanForm::supposedGpu() const {
    return gibibytes_->value() > 0 ? std::optional(supposedDevice(gibibytes_->value())) : std::nullopt;
}

void PlanForm::showDefaults(const MemoryPlan& plan) {
    if (!chosenContext_ && plan.context != context_->value()) {
        setContext(plan.context);
    }
    batchGroup_->setEnabled(plan.countsCache() || plan.countsActivations());
    context_->setEnabled(plan.growsWithContext());
    contextSlider_->setEnabled(plan.growsWithContext());
    tensorHint_->setText(hintOf(plan.tensorDegrees));
    pipelineHint_->setText(hintOf(plan.pipelineDegrees));
}

} // namespace ws
