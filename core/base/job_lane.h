#pragma once

#include "base/job.h"

#include <optional>

namespace ws {

/// A thread that runs one job at a time, where the newest request replaces any that still waits.
class JobLane {
public:
    /// Must not throw.
    using Work = std::function<void(Job&)>;

    /// Letting the running job finish keeps pictures coming while a slider moves.
    enum class Running : uint8_t { Cancel, Finish };

    JobLane(Workspace& workspace, Priority priority);
    ~JobLane();

    void submit(Work work, Running running);
    /// Cancels the running job and forgets the waiting one.
    void cancel();
    /// Cancels both, but the waiting one still starts, so that it can report its end.
    void stop();
    std::optional<Job::Progress> progress() const;

private:
    void serve(const std::stop_token& stop);

    Workspace& workspace_;
    Priority priority_;
    mutable std::mutex mutex_;
    std::condition_variable_any submitted_;
    Work waiting_;
    bool stopWaiting_ = false;
    Job* running_ = nullptr;
    std::jthread thread_;
};

} // namespace ws
