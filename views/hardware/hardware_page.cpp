#include "hardware/hardware_page.h"

#include "common/progress_strip.h"
#include "doctor/machine_text.h"
#include "hardware/cards.h"
#include "hardware/device_cards.h"
#include "hardware/gpu_memory.h"

#include <QClipboard>
#include <QFileDialog>
#include <QGuiApplication>
#include <QScrollArea>

namespace ws {
namespace {

struct MemoryReading {
    CpuInfo cpu;
    std::map<int, int64_t> freeBytes; ///< By GPU index, as are the peaks
    std::map<int, int64_t> peaks;
};

MemoryReading readMemoryOf(const std::vector<Gpu>& gpus) {
    MemoryReading reading{detectCpu(), {}, lastJobPeaks()};
    for (const Gpu& gpu : gpus) {
        if (const std::optional<int64_t> free = freeMemoryOf(gpu, Context::OnlyExisting)) {
            reading.freeBytes[gpu.index] = *free;
        }
    }
    return reading;
}

} // namespace

HardwarePage::HardwarePage(Workspace& workspace)
    : examiner_(workspace, Priority::Interactive), memoryReader_(workspace, Priority::Interactive),
      error_(new Banner("error", "hardwareError")), copy_(makeButton("Copy report", "copyReport")) {
    QPushButton* again = makeButton("Look again", "lookAgain");
    copy_->setToolTip("Copy all of this as text, for a bug report");
    copy_->setEnabled(false);
    memoryTimer_.setInterval(1000);
    connect(again, &QPushButton::clicked, this, [this] { examine(pythonFolder_); });
    connect(copy_, &QPushButton::clicked, this, [this] { QGuiApplication::clipboard()->setText(reportText_); });
    connect(&examiner_, &Worker::failed, error_, &Banner::setMessage);
    connect(&memoryTimer_, &QTimer::timeout, this, &HardwarePage::readMemory);

    column_ = makeColumn(
        {makeRow({makeLabel("Hardware", "title"), nullptr, again, copy_}), new ProgressStrip(examiner_, false), error_},
        6);
    auto* content = new QWidget;
    content->setMaximumWidth(960);
    content->setLayout(makeColumn({column_, nullptr}, 0, {0, 24, 0, 20}));
    QHBoxLayout* centred = makeRow({nullptr, content, nullptr}, 0, {20, 0, 20, 0});
    centred->setStretch(1, 1000);
    auto* page = new QWidget;
    page->setLayout(centred);
    auto* area = static_cast<QScrollArea*>(makeScrollArea(page));
    connect(&examiner_, &Worker::failed, area, [area] { area->ensureVisible(0, 0); }); // The error is at the top.
    setLayout(makeColumn({area}));
}

void HardwarePage::examine(const QString& pythonFolder) {
    error_->setMessage({});
    examiner_.run([folder = pythonFolder.toStdString()](Job&) { return examineMachine(folder); },
                  [this, pythonFolder](const MachineReport& report) {
                      pythonFolder_ = pythonFolder;
                      showReport(report);
                  });
}

void HardwarePage::showReport(const MachineReport& report) {
    reportText_ = QString::fromStdString(reportText(report));
    copy_->setEnabled(true);
    memoryReader_.abandon();
    QVBoxLayout* cards = makeColumn({makeVerdictCard(report), makeDeviceGrid(report)}, 12);
    if (!report.otherProblems.empty()) {
        cards->addWidget(makeProblemCard(report.otherProblems));
    }
    cards->addWidget(makePythonCard(report, makePythonButtons()));
    cards->addWidget(makeLibraryCard(report));
    if (cards_ != nullptr) {
        // Later, since one of its buttons may have a dialog open.
        cards_->setParent(nullptr);
        cards_->deleteLater();
    }
    cards_ = new QWidget;
    cards_->setLayout(cards);
    column_->addWidget(cards_);
    cards_->show(); // At once, so that the page keeps its height and its place.
    readMemory();
}

QLayout* HardwarePage::makeDeviceGrid(const MachineReport& report) {
    auto* grid = new QGridLayout;
    grid->setSpacing(12);
    grid->setColumnStretch(0, 1);
    grid->setColumnStretch(1, 1);
    const auto add = [grid](QWidget* card) { grid->addWidget(card, grid->count() / 2, grid->count() % 2); };
    gpuCards_.clear();
    for (const GpuReport& gpu : report.gpus) {
        add(gpuCards_.emplace_back(new GpuCard(gpu, gpu.device() == report.device)));
    }
    cpuCard_ = new CpuCard(report);
    add(cpuCard_);
    for (const UnusedGpu& gpu : report.unusedGpus) {
        add(makeUnusedGpuCard(gpu));
    }
    if (grid->count() == 1) {
        add(makeNoGpuCard());
    } else if (grid->count() % 2 == 1) {
        const int row = grid->count() / 2;
        grid->addItem(grid->takeAt(grid->count() - 1), row, 0, 1, 2);
    }
    return grid;
}

QLayout* HardwarePage::makePythonButtons() {
    QPushButton* choose = makeButton("Choose a folder…", "choosePython", "link");
    connect(choose, &QPushButton::clicked, this, [this] {
        const QString folder = QFileDialog::getExistingDirectory(this, "Choose a Python environment", pythonFolder_);
        if (!folder.isEmpty()) {
            examine(folder);
        }
    });
    if (pythonFolder_.isEmpty()) {
        return makeRow({choose});
    }
    QPushButton* reset = makeButton("Use the active one", "activePython", "link");
    connect(reset, &QPushButton::clicked, this, [this] { examine({}); });
    return makeRow({reset, choose}, 16);
}

void HardwarePage::readMemory() {
    if (cards_ == nullptr || !isVisible() || memoryReader_.isBusy()) {
        return;
    }
    std::vector<Gpu> gpus(gpuCards_.size());
    std::ranges::transform(gpuCards_, gpus.begin(), &GpuCard::gpu);
    memoryReader_.run([gpus](Job&) { return readMemoryOf(gpus); },
                      [this](const MemoryReading& reading) {
                          cpuCard_->showMemory(reading.cpu);
                          for (GpuCard* card : gpuCards_) {
                              const int index = card->gpu().index;
                              if (reading.freeBytes.contains(index)) {
                                  card->showFreeMemory(reading.freeBytes.at(index));
                              }
                              card->showPeak(reading.peaks.contains(index) ? std::optional(reading.peaks.at(index))
                                                                           : std::nullopt);
                          }
                      });
}

void HardwarePage::showEvent(QShowEvent* /*event*/) {
    if (cards_ == nullptr && !examiner_.isBusy()) {
        examine({});
    }
    readMemory();
    memoryTimer_.start();
}

void HardwarePage::hideEvent(QHideEvent* /*event*/) {
    memoryTimer_.stop();
}

} // namespace ws
