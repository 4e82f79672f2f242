#pragma once

#include "base/job.h"

#include <chrono>
#include <string>

namespace ws {

/// Estimates from its pace so far how long a job's stage will go on.
class TimeLeft {
public:
    using Clock = std::chrono::steady_clock;

    /// Such as "about 3 min left". Empty until the stage has run for some seconds.
    std::string update(Job::Progress progress, Clock::time_point now = Clock::now());

private:
    Job::Progress first_{nullptr, 0};
    double lastFraction_ = 0;
    Clock::time_point start_;
};

} // namespace ws
