#include "evaluate/evaluate_form.h"

#include "base/text.h"
#include "base/typed_values.h"
#include "common/file_dialogs.h"
#include "common/widgets.h"
#include "evaluate/example_source.h"
#include "evaluate/text_source.h"
#include "hardware/nvidia.h"
#include "tokenizer/texts.h"

#include <QLineEdit>
#include <QRegularExpressionValidator>

namespace ws {
namespace {

QLayout* labelled(const QString& label, QWidget* control) {
    control->setFixedWidth(156);
    return makeRow({makeLabel(label, "muted"), nullptr, control});
}

QString stepsOf(const Recipe& recipe) {
    const std::vector<std::string> steps = recipe.summaries();
    return steps.empty() ? "The recipe has no steps yet, so the model runs alone." : shown(listSome(steps));
}

} // namespace

EvaluateForm::EvaluateForm(Document& document)
    : document_(document), text_(new TextSource(document.workspace())), examples_(new ExampleSource),
      deviceLister_(document.workspace(), Priority::Interactive) {
    setProperty("kind", "panel");
    setFixedWidth(280);
    QVBoxLayout* column = makeColumn({text_, examples_, makeOtherSide(), makeSettings()}, 16, {14, 14, 14, 14});
    column->setStretchFactor(text_, 1);
    column->addStretch(0);
    setLayout(column);
    setExampleKind(std::nullopt);
    connect(examples_, &ExampleSource::changed, this, &EvaluateForm::changed);
    connect(examples_, &ExampleSource::runWanted, this, &EvaluateForm::runWanted);
    showOtherSide();
    connect(text_, &TextSource::fileOpened, &document, &Document::addInput);
    if (const auto own =
            document.opened() ? ownEvaluationText(document.opened()->model->container.path) : std::nullopt) {
        text_->open(QString::fromStdString(*own));
    }
    connect(text_, &TextSource::changed, this, &EvaluateForm::changed);
    connect(&document, &Document::recipeChanged, this, &EvaluateForm::showOtherSide);
    // LibTorch has its own kernels, so a GPU counts whether or not the CUDA module can use it.
    deviceLister_.run([](Job&) { return detectNvidiaDriver().gpus; },
                      [this](const std::vector<Gpu>& gpus) {
                          for (const Gpu& gpu : gpus) {
                              device_->addItem(shown(fmt::format("GPU {}: {}", gpu.index, gpu.name)),
                                               QString("cuda:%1").arg(gpu.index));
                          }
                      });
}

QLayout* EvaluateForm::makeOtherSide() {
    QPushButton* usesRecipe = makeButton("The recipe", "evaluateRecipe", "toggle");
    usesCheckpoint_ = makeButton("A checkpoint", "evaluateCheckpoint", "toggle");
    steps_ = makeParagraph({}, "caption");
    steps_->setObjectName("evaluateSteps");
    path_ = makeModelPathBox("evaluatePath", "The checkpoint to compare with", "A path or org/name");
    QHBoxLayout* links = makeRow({}, 10);
    for (const auto& [button, ask] : {std::pair{makeButton("Folder…", "evaluateFolder", "link"), &askForModelFolder},
                                      {makeButton("File…", "evaluateFile", "link"), &askForModelFile}}) {
        links->addWidget(button);
        connect(button, &QPushButton::clicked, this, [this, ask = ask] {
            if (const QString path = ask(this, "Compare with a checkpoint"); !path.isEmpty()) {
                path_->setText(path);
            }
        });
    }
    links->addStretch(1);
    checkpointRows_ = new QWidget;
    checkpointRows_->setLayout(makeColumn({path_, links}, 2));
    for (const QPushButton* button : {usesRecipe, usesCheckpoint_}) {
        connect(button, &QPushButton::clicked, this, &EvaluateForm::showOtherSide);
    }
    connect(path_, &QLineEdit::textChanged, this, &EvaluateForm::changed);
    connect(path_, &QLineEdit::returnPressed, this, &EvaluateForm::runWanted);
    return makeColumn(
        {makeLabel("Compare with", "heading"), makeSwitch({usesRecipe, usesCheckpoint_}), steps_, checkpointRows_}, 7);
}

QLayout* EvaluateForm::makeSettings() {
    context_ = new QLineEdit;
    context_->setObjectName("evaluateContext");
    context_->setAccessibleName("Context, in tokens");
    contextRow_ = new QWidget;
    contextRow_->setLayout(labelled("Context", context_));
    context_->setValidator(new QRegularExpressionValidator(
        QRegularExpression("[0-9]{1,6} ?[kK]|[1-9][0-9]{0,2}(,[0-9]{3}){1,2}|[0-9]{0,9}"), context_));
    device_ = new Picker({}, "evaluateDevice", "Device");
    device_->addItem("Automatic", "auto");
    device_->addItem("CPU", "cpu");
    attention_ = new Picker({"Automatic", "Math", "Flash", "Memory-efficient", "cuDNN"}, "evaluateAttention",
                            "The back end for attention");
    precision_ = new Picker({"float32", "bfloat16", "int16", "Fastest"}, "evaluatePrecision",
                            "What matrices are multiplied in. The 16-bit types are faster, and less exact.");
    connect(context_, &QLineEdit::textChanged, this, &EvaluateForm::changed);
    connect(context_, &QLineEdit::returnPressed, this, &EvaluateForm::runWanted);
    for (const Picker* picker : {device_, precision_, attention_}) {
        connect(picker, &Picker::currentIndexChanged, this, &EvaluateForm::changed);
    }
    return makeColumn({makeLabel("Running", "heading"), contextRow_, labelled("Device", device_),
                       labelled("Precision", precision_), labelled("Attention", attention_)},
                      6);
}

void EvaluateForm::setExampleKind(std::optional<ExampleKind> kind) {
    exampleKind_ = kind;
    text_->setHidden(kind.has_value());
    examples_->setHidden(!kind);
    examples_->setKind(kind.value_or(ExampleKind::Texts));
    contextRow_->setHidden(kind == ExampleKind::Pictures);
    context_->setPlaceholderText(kind ? "The model's own" : QString("Up to %1 tokens").arg(usualContext));
    context_->setToolTip(kind ? "Longer texts are cut to this many tokens"
                              : "The text is cut into windows of this many tokens");
}

void EvaluateForm::showOtherSide() {
    steps_->setText(stepsOf(document_.recipe()));
    steps_->setHidden(usesCheckpoint_->isChecked());
    checkpointRows_->setHidden(!usesCheckpoint_->isChecked());
    Q_EMIT changed();
}

bool EvaluateForm::isReading() const {
    return text_->isReading();
}

EvaluationInputs EvaluateForm::inputs() const {
    EvaluationInputs inputs{document_.opened()->model, text_->text(), document_.recipe(), document_.target()};
    if (usesCheckpoint_->isChecked()) {
        inputs.checkpoint = withHomeExpanded(path_->text().trimmed()).toStdString();
    }
    inputs.settings = {DeviceRequest::parse(device_->currentData().toString().toStdString()),
                       parseAttention(attentionNames[static_cast<size_t>(attention_->currentIndex())]),
                       parseCount(context_->text().toStdString()),
                       static_cast<RunPrecision>(precision_->currentIndex())};
    inputs.exampleKind = exampleKind_;
    inputs.examplesPath = examples_->path();
    return inputs;
}

} // namespace ws
