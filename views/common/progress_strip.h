#pragma once

#include "base/time_left.h"

#include "common/worker.h"

#include <QTimer>
#include <QWidget>

class QProgressBar;

namespace ws {

class ElidedLabel;

/// Follows a worker's job with a thin bar. It stays blank for jobs too short to notice, and keeps its space.
class ProgressStrip : public QWidget {
public:
    ProgressStrip(const Worker& worker, bool showsStage);

    /// Shows how far the job has come, though not its stage.
    void setMeasured(bool isMeasured) { isMeasured_ = isMeasured; }
    /// For a job whose stages repeat in each of its parts. The bar then counts parts, until `count` is 0 again.
    void setParts(size_t done, size_t count) { parts_ = {done, count}; }

private:
    void refresh();

    const Worker& worker_;
    bool isMeasured_;
    std::pair<size_t, size_t> parts_{};
    QProgressBar* bar_;
    ElidedLabel* stage_;
    QTimer timer_;
    TimeLeft timeLeft_;
};

} // namespace ws
