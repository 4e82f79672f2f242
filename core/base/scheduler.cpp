#include "base/scheduler.h"

#include "base/worker_thread.h"

#include <algorithm>

namespace ws {
namespace {

thread_local bool isWorker = false;

} // namespace

bool isWorkerThread() {
    return isWorker;
}

struct Scheduler::Batch {
    const std::function<void(int64_t)>* work;
    int64_t count;
    Priority priority;
    int64_t next = 0;
    int64_t running = 0;
    int64_t failedItem = 0;
    std::exception_ptr failure{};
    std::condition_variable ended{};

    bool done() const { return running == 0 && (next == count || failure); }
};

void Scheduler::run(int64_t count, Priority priority, const std::function<void(int64_t)>& work) {
    // A worker that waited for other workers could deadlock the pool.
    if (count <= 1 || isWorker) {
        for (int64_t item = 0; item < count; ++item) {
            work(item);
        }
        return;
    }
    Batch batch{&work, count, priority};
    std::unique_lock lock(mutex_);
    while (std::ssize(workers_) < threads_) {
        workers_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
    }
    const auto lessUrgent = [&](const Batch* other) { return other->priority < priority; };
    waiting_.insert(std::ranges::find_if(waiting_, lessUrgent), &batch);
    workArrived_.notify_all();
    batch.ended.wait(lock, [&] { return batch.done(); });
    if (batch.failure) {
        std::rethrow_exception(batch.failure);
    }
}

void Scheduler::serve(const std::stop_token& stop) {
    isWorker = true;
    std::unique_lock lock(mutex_);
    while (workArrived_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
        Batch& batch = *waiting_.front();
        const int64_t item = batch.next++;
        ++batch.running;
        if (batch.next == batch.count) {
            waiting_.pop_front();
        }
        lock.unlock();
        std::exception_ptr failure;
        try {
            (*batch.work)(item);
        } catch (...) {
            failure = std::current_exception();
        }
        lock.lock();
        --batch.running;
        if (failure && (!batch.failure || item < batch.failedItem)) {
            batch.failure = std::move(failure);
            batch.failedItem = item;
            waiting_.remove(&batch);
        }
        if (batch.done()) {
            batch.ended.notify_one();
        }
    }
}

} // namespace ws
