#pragma once

#include "analysis/statistics/statistics.h"
#include "model/model.h"

namespace ws {

/// The statistics of a whole model, filled in by one job while any thread reads them.
class ModelScan {
public:
    explicit ModelScan(ModelPtr model);

    /// Scans what is left, so a cancelled scan can go on. A tensor that fails does not stop the others: the first
    /// failure is thrown at the end.
    void run(Job& job);
    /// Scans these weights before the others.
    void prefer(std::vector<size_t> weights);

    /// Null until it is scanned, and for a weight without values.
    const Statistics* find(size_t weight) const;
    size_t ended() const { return ended_; }
    bool isDone() const { return ended_ == statistics_.size(); }

private:
    enum class State : uint8_t { Waiting, Known, Unknowable };

    std::vector<size_t> nextBatch(size_t& cursor);

    ModelPtr model_;
    std::vector<Statistics> statistics_; ///< An entry is written before its state, and never again
    std::vector<std::atomic<State>> states_;
    std::atomic<size_t> ended_ = 0;
    std::mutex mutex_;
    std::vector<size_t> preferred_;
};

} // namespace ws
