#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace ws {

enum class Priority : uint8_t { Background, Interactive };

/// The one pool of worker threads. After each item a worker turns to the most urgent batch.
class Scheduler {
public:
    explicit Scheduler(int threads) : threads_(threads) {}

    int threads() const { return threads_; }

    /// Runs `work(0)` to `work(count - 1)` and returns when all have ended. Items start in order. After
    /// an exception no more start, and that of the lowest item is rethrown, so errors are repeatable.
    void run(int64_t count, Priority priority, const std::function<void(int64_t)>& work);

private:
    struct Batch;

    void serve(const std::stop_token& stop);

    int threads_;
    std::mutex mutex_;
    std::condition_variable_any workArrived_;
    std::list<Batch*> waiting_;
    std::vector<std::jthread> workers_; // Started on first use: listing a model needs none.
};

} // namespace ws
