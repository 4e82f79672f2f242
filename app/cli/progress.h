#pragma once

#include "base/job.h"

namespace ws::cli {

/// Follows a job with a bar on standard error, if that is a terminal and the job takes long enough to notice.
class ProgressBar {
public:
    explicit ProgressBar(const Job& job);
    ~ProgressBar();

    /// Wipes the bar, and keeps it away while the lock is held.
    [[nodiscard]] static std::unique_lock<std::mutex> stepAside();

private:
    std::jthread painter_;
};

} // namespace ws::cli
