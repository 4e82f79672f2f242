#include "base/job_lane.h"

#include "base/system.h"

#include <utility>

namespace ws {

JobLane::JobLane(Workspace& workspace, Priority priority)
    : workspace_(workspace), priority_(priority), thread_([this](const std::stop_token& stop) { serve(stop); }) {}

JobLane::~JobLane() {
    cancel();
}

void JobLane::submit(Work work, Running running) {
    const std::lock_guard lock(mutex_);
    waiting_ = std::move(work);
    stopWaiting_ = false;
    if (running_ != nullptr && running == Running::Cancel) {
        running_->cancel();
    }
    submitted_.notify_one();
}

void JobLane::cancel() {
    submit(nullptr, Running::Cancel);
}

void JobLane::stop() {
    const std::lock_guard lock(mutex_);
    stopWaiting_ = true;
    if (running_ != nullptr) {
        running_->cancel();
    }
}

std::optional<Job::Progress> JobLane::progress() const {
    const std::lock_guard lock(mutex_);
    return running_ != nullptr ? std::optional(running_->progress()) : std::nullopt;
}

void JobLane::serve(const std::stop_token& stop) {
    // The pool's workers are started from a lane's thread, and inherit its priority.
    yieldToOtherThreads();
    std::unique_lock lock(mutex_);
    while (submitted_.wait(lock, stop, [this] { return waiting_ != nullptr; })) {
        Job job(workspace_, priority_);
        const Job::Scope scope(&job);
        running_ = &job;
        if (stopWaiting_) {
            job.cancel();
        }
        Work work = std::exchange(waiting_, nullptr);
        lock.unlock();
        work(job);
        work = nullptr;
        lock.lock();
        running_ = nullptr;
    }
}

} // namespace ws
