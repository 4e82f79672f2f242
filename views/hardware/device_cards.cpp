#include "hardware/device_cards.h"

#include "base/text.h"
#include "doctor/machine_text.h"
#include "hardware/cards.h"

#include <QProgressBar>
#include <fmt/format.h>

namespace ws {
namespace {

constexpr int barSteps = 1000;

QLayout* makeFeatures(const Gpu& gpu) {
    QHBoxLayout* row = makeRow({}, 14);
    row->addWidget(makeLabel(QString("Capability %1.%2").arg(gpu.capabilityMajor).arg(gpu.capabilityMinor), "muted"));
    for (const Feature& feature : featuresOf(gpu)) {
        QLabel* label =
            makeLabel(QString(feature.isSupported ? "✓ " : "no ") + feature.name, feature.isSupported ? "" : "muted");
        label->setObjectName(QString("gpuFeature%1").arg(gpu.index));
        row->addWidget(label);
    }
    row->addStretch();
    return row;
}

} // namespace

MemoryMeter::MemoryMeter(const QString& name) : bar_(new QProgressBar), text_(makeParagraph()) {
    bar_->setRange(0, barSteps);
    bar_->setTextVisible(false);
    bar_->setAccessibleName("Memory in use");
    text_->setObjectName(name);
    setLayout(makeColumn({bar_, text_}, 6, {0, 6, 0, 0}));
}

void MemoryMeter::showMemory(const std::string& text, int64_t usedBytes, int64_t totalBytes) {
    bar_->setValue(static_cast<int>(usedBytes / std::max<int64_t>(totalBytes / barSteps, 1)));
    text_->setText(shown(text));
}

CpuCard::CpuCard(const MachineReport& report) : meter_(new MemoryMeter("cpuMemory")) {
    QLabel* state = report.device == "cpu" ? makeChip("In use", "good") : makeChip("Ready", "plain");
    setLayout(makeColumn({makeHardwareCard(
        {makeRow({makeLabel("Processor", "caption"), nullptr, state}), makeParagraph(shown(report.cpu.model), "figure"),
         makeParagraph(shown(coresText(report.cpu) + "  ·  " + report.simdTarget + " kernels")), meter_})}));
    showMemory(report.cpu);
}

void CpuCard::showMemory(const CpuInfo& cpu) {
    meter_->showMemory(memoryText(cpu), cpu.memoryBytes - cpu.availableMemoryBytes, cpu.memoryBytes);
}

GpuCard::GpuCard(const GpuReport& report, bool isChosen)
    : gpu_(report.gpu), meter_(new MemoryMeter(QString("gpuMemory%1").arg(gpu_.index))), peak_(makeParagraph()) {
    QLabel* state = report.problem ? makeChip("Not used", "bad")
                    : isChosen     ? makeChip("In use", "good")
                                   : makeChip("Ready", "plain");
    state->setObjectName(QString("gpuState%1").arg(gpu_.index));
    peak_->setObjectName(QString("gpuPeak%1").arg(gpu_.index));
    peak_->setToolTip("The most that all programs together used of this GPU's memory during the last export");
    auto* cause = new Banner("caution", "gpuProblem");
    setLayout(makeColumn(
        {makeHardwareCard({makeRow({makeLabel(shown("GPU " + report.device()), "caption"), nullptr, state}),
                           makeParagraph(shown(gpu_.name), "figure"), makeFeatures(gpu_), meter_, peak_, cause})}));
    cause->setMessage(report.problem ? sentence(report.problem->message) : QString());
    showFreeMemory(report.freeBytes);
    showPeak(std::nullopt);
}

void GpuCard::showFreeMemory(std::optional<int64_t> freeBytes) {
    meter_->showMemory(memoryText(gpu_, freeBytes), gpu_.memoryBytes - freeBytes.value_or(gpu_.memoryBytes),
                       gpu_.memoryBytes);
}

void GpuCard::showPeak(std::optional<int64_t> usedBytes) {
    peak_->setText(usedBytes ? shown(fmt::format("Peak of the last job: {} in use", formatBytes(*usedBytes))) : "");
    peak_->setVisible(usedBytes.has_value());
}

} // namespace ws
