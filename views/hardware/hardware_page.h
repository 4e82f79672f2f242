#pragma once

#include "common/worker.h"

#include <QTimer>
#include <QWidget>

class QPushButton;
class QVBoxLayout;

namespace ws {

class Banner;
class CpuCard;
class GpuCard;
struct MachineReport;

/// The processor, GPUs and libraries, and which back end is used and why. It examines the machine when first shown, and
/// updates free memory only while it is in sight.
class HardwarePage : public QWidget {
public:
    explicit HardwarePage(Workspace& workspace);

protected:
    void showEvent(QShowEvent* event) override;
    void hideEvent(QHideEvent* event) override;

private:
    /// An empty folder stands for the active Python environment.
    void examine(const QString& pythonFolder);
    void showReport(const MachineReport& report);
    QLayout* makeDeviceGrid(const MachineReport& report);
    QLayout* makePythonButtons();
    void readMemory();

    Worker examiner_;
    Worker memoryReader_;
    QTimer memoryTimer_;
    Banner* error_;
    QPushButton* copy_;
    QVBoxLayout* column_;
    QWidget* cards_ = nullptr;
    CpuCard* cpuCard_ = nullptr;
    std::vector<GpuCard*> gpuCards_;
    QString pythonFolder_;
    QString reportText_;
};

} // namespace ws
