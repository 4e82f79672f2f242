#pragma once

#include "base/error.h"
#include "base/job_lane.h"

#include <QObject>

namespace ws {

/// Runs jobs off the GUI thread and hands their results back on it. The newest request wins.
class Worker : public QObject {
    Q_OBJECT

public:
    using Running = JobLane::Running;

    Worker(Workspace& workspace, Priority priority) : lane_(workspace, priority) {}

    /// `work(job)` must hold copies of all it needs. With `Running::Finish`, the result of the job that is
    /// running is still delivered, before this one's.
    template <typename Work, typename Deliver>
    void run(Work work, Deliver deliver, Running running = Running::Cancel) {
        submit([work = std::move(work), deliver = std::move(deliver)](
                   Job& job) -> Delivery { return [deliver, result = work(job)] { deliver(result); }; },
               running);
    }

    /// The job ends soon, and reports `cancelled` or, if it was too late, its result.
    void requestStop() { lane_.stop(); }
    /// Cancels the job, which then delivers no result and no signal.
    void abandon();

    bool isBusy() const { return ended_ != newest_; }
    std::optional<Job::Progress> progress() const { return lane_.progress(); }

Q_SIGNALS:
    void busyChanged();
    void failed(const QString& message, bool outputExists);
    void cancelled();

private:
    using Delivery = std::function<void()>;

    void submit(std::function<Delivery(Job&)> work, Running running);
    void deliver(uint64_t generation, const Delivery& delivery);

    uint64_t newest_ = 0;
    uint64_t ended_ = 0;
    uint64_t oldestWanted_ = 0;
    JobLane lane_; // Last, so that its thread has ended before anything that it posts to.
};

} // namespace ws
