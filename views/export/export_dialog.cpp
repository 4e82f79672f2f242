#include "export/export_dialog.h"

#include "base/text.h"
#include "common/file_dialogs.h"
#include "common/number_box.h"
#include "common/progress_strip.h"
#include "common/settings.h"
#include "common/widgets.h"
#include "compute/backend.h"
#include "compute/loader.h"
#include "export/export_job.h"
#include "model/translation/translation.h"

#include <spdlog/spdlog.h>

#include <QClipboard>
#include <QDir>
#include <QFileDialog>
#include <QFormLayout>
#include <QGuiApplication>
#include <QLineEdit>
#include <QStandardItemModel>

namespace ws {
namespace {

constexpr int64_t megabyte = 1'000'000;

const TargetFormat& formatAt(int index) {
    return targetFormats()[static_cast<size_t>(index)];
}

/// A name that no format has counts as a folder's, and exporting to it is refused.
int choiceFor(const QString& path) {
    return static_cast<int>(&formatOf(targetNamedBy(path.toStdString()).value_or(Target::Folder)) -
                            targetFormats().data());
}

QStringList choiceLabels() {
    QStringList labels;
    for (const TargetFormat& format : targetFormats()) {
        labels.append(shown(std::string(format.label)));
    }
    return labels;
}

QString usualSuffixOf(const TargetFormat& format) {
    return QString::fromStdString(std::string(format.usualSuffix()));
}

QString suggestedPath(const Document& document) {
    const Listing& opened = *document.opened();
    const fs::path title = opened.title;
    const bool isFolder = opened.model->container.isFolder;

    const QuantizeStep* quantization = document.recipe().quantization();
    const QString name = shown((isFolder ? title.filename() : title.stem()).string()) + "-" +
                         (quantization != nullptr ? shown(quantization->type) : "edited");
    return QDir(settings::exportFolder()).filePath(name + usualSuffixOf(formatOf(document.target())));
}

QString absolutePath(const QString& typed) {
    return QDir::cleanPath(QDir().absoluteFilePath(withHomeExpanded(typed))) + (typed.endsWith('/') ? "/" : "");
}

void addGpu(Picker& picker, const GpuVerdict& verdict) {
    const Gpu& gpu = verdict.gpu;
    const std::string state = verdict.backend ? formatBytes(gpu.memoryBytes) : "cannot be used";
    picker.addItem(shown(fmt::format("GPU {}: {} ({})", gpu.index, gpu.name, state)),
                   QString("cuda:%1").arg(gpu.index));
    if (!verdict.backend) {
        QStandardItem* item = qobject_cast<QStandardItemModel*>(picker.model())->item(picker.count() - 1);
        item->setEnabled(false);
        item->setToolTip(shownAsTooltip(fmt::format("Because {}; {}.", verdict.problem.message, verdict.problem.fix)));
    }
}

} // namespace

ExportDialog::ExportDialog(const Document& document, QWidget* parent)
    : QDialog(parent), source_(document.opened()->model), recipe_(document.recipe()), guard_(document.outputGuard()),
      exporter_(document.workspace(), Priority::Background), deviceLister_(document.workspace(), Priority::Interactive),
      planner_(document.workspace(), Priority::Interactive),
      format_(new Picker(choiceLabels(), "exportFormat", "Format")), path_(new QLineEdit),
      device_(new Picker({}, "exportDevice", "Device")), shard_(new NumberBox),
      form_(makeForm(suggestedPath(document))), size_(new Banner("muted", "exportSize")),
      losses_(new Banner("warning", "exportLosses")), refusal_(new Banner("error", "exportRefusal")),
      error_(new Banner("error", "exportError")), warning_(new Banner("warning", "exportWarning")),
      success_(new Banner("success", "exportSuccess")), loading_(new Banner("code", "exportLoading")),
      copy_(makeButton("Copy the line", "copyLoading")), replace_(makeButton("Replace", "replaceExport")),
      close_(makeButton("Close", "closeExport")), start_(makeButton("Export", "startExport", "primary")) {
    setWindowTitle("Export");
    setAttribute(Qt::WA_DeleteOnClose);
    const std::vector<std::string> steps = recipe_.summaries();
    auto* title = new ElidedLabel("title");
    title->setText("Export " + shown(document.opened()->title));
    form_->setFixedWidth(560);
    setLayout(
        makeColumn({makeColumn({title, makeParagraph(steps.empty() ? "No edits." : shown(join(steps, "  ·  ")))}, 4),
                    form_, size_, losses_, refusal_, error_, warning_, success_, loading_,
                    new ProgressStrip(exporter_, true), makeRow({replace_, copy_, nullptr, close_, start_})},
                   14, {22, 20, 22, 18}));
    layout()->setSizeConstraint(QLayout::SetFixedSize);
    start_->setDefault(true);
    copy_->hide();
    connect(copy_, &QPushButton::clicked, this,
            [this] { QGuiApplication::clipboard()->setText(loading_->text().section('\n', 0, 0)); });

    // Replacing has a button of its own, which no double click or second Enter can reach.
    replace_->hide();
    connect(replace_, &QPushButton::clicked, this, [this] { start(true); });
    connect(start_, &QPushButton::clicked, this, [this] { start(false); });
    connect(close_, &QPushButton::clicked, this, &ExportDialog::reject);
    connect(&exporter_, &Worker::busyChanged, this, &ExportDialog::showBusy);
    connect(&exporter_, &Worker::failed, this, &ExportDialog::showFailure);
    connect(&exporter_, &Worker::cancelled, this, [this] {
        spdlog::info("The export was cancelled.");
        warning_->setMessage("Cancelled. Nothing was written or replaced.");
    });
    connect(format_, &Picker::activated, this, &ExportDialog::matchPathToFormat);
    connect(path_, &QLineEdit::textChanged, this, [this](const QString& path) {
        format_->setCurrentIndex(choiceFor(absolutePath(path)));
        clearMessages();
    });
    connect(format_, &Picker::currentIndexChanged, this, &ExportDialog::plan);
    connect(&planner_, &Worker::busyChanged, this, &ExportDialog::showBusy);
    connect(&planner_, &Worker::failed, this, [this](const QString& message) {
        refusal_->setMessage(message);
        showBusy();
    });
    listDevices();
    plan();
}

void ExportDialog::plan() {
    for (Banner* banner : {size_, losses_, refusal_}) {
        banner->setMessage({});
    }
    planner_.run(
        [source = source_, recipe = recipe_, target = formatAt(format_->currentIndex()).id](Job& job) {
            auto planned = std::make_shared<const ExportPlan>(planFor(job, *source, recipe, target, cpuBackend()));
            return std::pair(planned, planned->sizeText());
        },
        [this](const auto& result) {
            const auto& [planned, size] = result;
            const EditedModel& edited = planned->edited;
            std::vector<std::string> lines = edited.losses;
            lines.insert(lines.end(), edited.warnings.begin(), edited.warnings.end());
            losses_->setMessages(lines, lines.size());
            lines = {fmt::format("The export will take {}.", size)};
            hasMmproj_ = planned->mmproj != nullptr;
            if (hasMmproj_) {
                lines.emplace_back("The vision tower goes into the second, whose name has “mmproj-” in front.");
            }
            if (!planned->leftBehind.empty()) {
                lines.push_back(planned->leftBehindText());
            }
            if (source_->translation && planned->format().layout == TargetFormat::Layout::Transformers) {
                lines.emplace_back("Names, row order and config are translated for transformers.");
                lines.insert(lines.end(), source_->translation->notes.begin(), source_->translation->notes.end());
            }
            size_->setMessage(shown(join(lines, " ")));
        });
}

QWidget* ExportDialog::makeForm(const QString& suggestedPath) {
    path_->setObjectName("exportPath");
    path_->setAccessibleName("Destination");
    path_->setText(suggestedPath);
    format_->setCurrentIndex(choiceFor(suggestedPath));
    QPushButton* browse = makeButton("Browse…", "browseExport");
    connect(browse, &QPushButton::clicked, this, &ExportDialog::browse);
    auto* form = new QWidget;
    auto* rows = new QFormLayout(form);
    rows->setContentsMargins(0, 4, 0, 0);
    rows->setHorizontalSpacing(16);
    rows->setVerticalSpacing(10);
    rows->addRow(makeLabel("Format", "muted"), format_);
    rows->addRow(makeLabel("Destination", "muted"), makeRow({path_, browse}));
    rows->addRow(makeLabel("Device", "muted"), device_);
    shard_->setObjectName("exportShard");
    shard_->setAccessibleName("The largest shard");
    shard_->setButtonSymbols(QAbstractSpinBox::NoButtons);
    shard_->setRange(1, 1'000'000);
    shard_->setSuffix(" MB");
    shard_->setByteUnit(megabyte, Kilo::Decimal);
    shard_->setValue(defaultShardBytes / megabyte);
    rows->addRow(makeLabel("Largest shard", "muted"), shard_);
    const auto showShards = [this, rows] { rows->setRowVisible(shard_, formatAt(format_->currentIndex()).isFolder()); };
    connect(format_, &Picker::currentIndexChanged, this, showShards);
    showShards();
    return form;
}

void ExportDialog::listDevices() {
    device_->addItem("Automatic", "auto");
    device_->addItem("CPU", "cpu");
    deviceLister_.run([](Job&) { return ws::listDevices(detectNvidiaDriver(), findCudaModules()); },
                      [this](const DeviceSurvey& survey) {
                          device_->setItemText(0, survey.device != "cpu" ? "Automatic (the GPU, where it is faster)"
                                                  : survey.problems.empty()
                                                      ? "Automatic (the CPU, as no GPU is in sight)"
                                                      : "Automatic (the CPU; the Hardware page says why)");
                          for (const GpuVerdict& verdict : survey.gpus) {
                              addGpu(*device_, verdict);
                          }
                      });
}

void ExportDialog::browse() {
    const QFileInfo current(QDir::cleanPath(absolutePath(path_->text())));
    const QString folder = QFileDialog::getExistingDirectory(this, "Choose where to put the export", current.path());
    if (!folder.isEmpty()) {
        path_->setText(QDir(folder).filePath(current.fileName()));
    }
}

void ExportDialog::matchPathToFormat() {
    QString path = QDir::cleanPath(path_->text());
    path.chop(std::ssize(suffixIn(path.toStdString(), formatAt(choiceFor(path)))));
    path_->setText(path + usualSuffixOf(formatAt(format_->currentIndex())));
}

void ExportDialog::clearMessages() {
    replace_->hide();
    copy_->hide();
    for (Banner* banner : {error_, warning_, success_, loading_}) {
        banner->setMessage({});
    }
    showBusy();
}

void ExportDialog::start(bool replace) {
    clearMessages();
    exporter_.run(
        [source = source_, recipe = recipe_, device = device_->currentData().toString().toStdString(),
         output = absolutePath(path_->text()).toStdString(), shardBytes = shard_->value() * megabyte, replace,
         guard = guard_, hasMmproj = hasMmproj_](Job& job) {
            guard(output);
            if (hasMmproj) {
                guard(mmprojPathFor(output));
            }
            return exportModel(job, *source, recipe, device, output, shardBytes, replace);
        },
        [this](const Written& written) {
            settings::setExportFolder(QFileInfo(QDir::cleanPath(absolutePath(path_->text()))).path());
            success_->setMessage(shown(written.summary));
            warning_->setMessages(written.warnings);
            std::vector<std::string> lines(written.loading.size());
            std::ranges::transform(written.loading, lines.begin(), &LoadingLine::line);
            loading_->setMessages(lines);
            copy_->setVisible(!lines.empty());
        });
}

void ExportDialog::showFailure(const QString& message, bool outputExists) {
    replace_->setVisible(outputExists);
    if (outputExists) {
        warning_->setMessage(hasMmproj_ ? "This file or its mmproj already exists. Replace both?"
                             : !formatAt(format_->currentIndex()).isFolder()
                                 ? "This file already exists. Replace it?"
                                 : "This folder already exists. Replace the model in it, with "
                                   "its config and tokenizer? Its other files are kept.");
    } else {
        spdlog::error("{}", message.toStdString());
        error_->setMessage(message);
    }
}

void ExportDialog::showBusy() {
    const bool busy = exporter_.isBusy();
    form_->setEnabled(!busy);
    // Nothing is written before what it leaves out has been shown.
    start_->setEnabled(!busy && !planner_.isBusy() && refusal_->text().isEmpty() &&
                       !path_->text().trimmed().isEmpty() && success_->text().isEmpty());
    close_->setText(busy ? "Cancel" : "Close");
}

void ExportDialog::reject() {
    if (exporter_.isBusy()) {
        exporter_.requestStop();
    } else {
        QDialog::reject();
    }
}

} // namespace ws
