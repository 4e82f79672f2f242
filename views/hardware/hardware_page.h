#pragma once

#include "analysis/machine_report.h"
#include "common/worker.h"

#include <QWidget>

class QVBoxLayout;

namespace ws {

/// The processor, GPUs and libraries, and which back end is used and why. It looks when first shown.
class HardwarePage : public QWidget {
public:
    explicit HardwarePage(Workspace& workspace);

    void showReport(const MachineReport& report);

protected:
    void showEvent(QShowEvent* event) override;

private:
    Worker examiner_;
    QVBoxLayout* column_;
    QWidget* cards_ = nullptr;
    QString reportText_;
};

} // namespace ws
