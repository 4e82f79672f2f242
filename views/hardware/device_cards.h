#pragma once

// The cards whose memory figures are live.

#include "doctor/machine_report.h"

#include <QWidget>

class QLabel;
class QProgressBar;

namespace ws {

/// A bar of the memory in use, over a line of text.
class MemoryMeter : public QWidget {
public:
    explicit MemoryMeter(const QString& name);

    void showMemory(const std::string& text, int64_t usedBytes, int64_t totalBytes);

private:
    QProgressBar* bar_;
    QLabel* text_;
};

class CpuCard : public QWidget {
public:
    explicit CpuCard(const MachineReport& report);

    void showMemory(const CpuInfo& cpu);

private:
    MemoryMeter* meter_;
};

class GpuCard : public QWidget {
public:
    GpuCard(const GpuReport& report, bool isChosen);

    const Gpu& gpu() const { return gpu_; }
    void showFreeMemory(std::optional<int64_t> freeBytes);
    void showPeak(std::optional<int64_t> usedBytes);

private:
    Gpu gpu_;
    MemoryMeter* meter_;
    QLabel* peak_;
};

} // namespace ws
