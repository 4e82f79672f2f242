#include "base/job.h"

#include "base/error.h"

#include <algorithm>
#include <utility>

namespace ws {
namespace {

thread_local const Job* currentJob = nullptr;

} // namespace

Job::Scope::Scope(const Job* job) : outer_(std::exchange(currentJob, job)) {}

Job::Scope::~Scope() {
    currentJob = outer_;
}

const Job* Job::current() {
    return currentJob;
}

void Job::throwIfCancelled() const {
    if (cancelled_) {
        throw Cancelled();
    }
}

void Job::forEach(int64_t count, const std::function<void(int64_t)>& work) const {
    workspace_.scheduler.run(count, priority_, [&](int64_t item) {
        const Scope scope(this);
        throwIfCancelled();
        work(item);
    });
}

void Job::beginStage(const char* stage, int64_t units) {
    throwIfCancelled();
    unitsDone_ = 0;
    units_ = units;
    stage_ = stage;
}

void Job::advance(int64_t units) {
    unitsDone_ += units;
    throwIfCancelled();
}

Job::Progress Job::progress() const {
    const int64_t units = std::max<int64_t>(units_, 1);
    return {stage_, std::min(1.0, static_cast<double>(unitsDone_) / static_cast<double>(units))};
}

} // namespace ws
