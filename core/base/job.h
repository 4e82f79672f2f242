#pragma once

#include "base/cache.h"
#include "base/scheduler.h"

#include <atomic>
#include <string_view>

namespace ws {

/// What all jobs of a process share.
struct Workspace {
    explicit Workspace(int threads, size_t cacheBudget = Cache::defaultBudget)
        : scheduler(threads), cache(cacheBudget) {}

    Scheduler scheduler;
    Cache cache;
};

/// One cancellable piece of work. Any thread may cancel it or read its progress.
class Job {
public:
    struct Progress {
        const char* stage;
        double fraction;
    };

    /// While it lives, this thread works for the job. Waits that are handed no job, as for the network, end with it.
    class Scope {
    public:
        explicit Scope(const Job* job);
        ~Scope();
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;

    private:
        const Job* outer_;
    };

    /// Null outside any scope.
    static const Job* current();

    explicit Job(Workspace& workspace, Priority priority = Priority::Background)
        : workspace_(workspace), priority_(priority) {}

    Cache& cache() const { return workspace_.cache; }
    int threads() const { return workspace_.scheduler.threads(); }

    /// Safe in a signal handler.
    void cancel() { cancelled_ = true; }
    bool isCancelled() const { return cancelled_; }
    void throwIfCancelled() const;

    /// Runs the items on all workers, checking for cancellation before each.
    void forEach(int64_t count, const std::function<void(int64_t)>& work) const;

    /// `stage` is a string literal.
    void beginStage(const char* stage, int64_t units);
    void advance(int64_t units);
    Progress progress() const;

private:
    Workspace& workspace_;
    Priority priority_;
    std::atomic<bool> cancelled_ = false;
    std::atomic<const char*> stage_ = "Starting";
    std::atomic<int64_t> unitsDone_ = 0;
    std::atomic<int64_t> units_ = 0;
};

} // namespace ws
