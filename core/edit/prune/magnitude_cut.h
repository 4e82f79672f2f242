#pragma once

#include "compute/backend_ptr.h"
#include "edit/amount.h"
#include "tensor/tensor.h"

namespace ws {

/// Tensors that compete for one amount of pruning. Among equal magnitudes, earlier tensors and lower
/// indices go first, so the count is exact even in bfloat16.
struct PruningPool {
    PruningPool(std::vector<TensorPtr> tensors, Amount amountToPrune, std::string name,
                BackendPtr counter = cpuBackend());

    std::vector<TensorPtr> members;
    Amount amount;
    std::string label;           ///< Names the pool in errors
    BackendPtr backend;          ///< Counts the values
    std::vector<int64_t> starts; ///< Of each member, were they laid end to end
    Key membersKey;
    Key key;
};

/// Everything below the threshold goes, and of each member some of the entries equal to it.
struct PoolCut {
    struct Ties {
        int64_t pruned = 0;
        int64_t all = 0;
    };

    double threshold = 0;
    std::vector<Ties> ties;

    size_t heapBytes() const { return ties.capacity() * sizeof(Ties); }
};

/// One member's cut: entries equal to the threshold go if their index is below `tieEnd`.
struct Cut {
    double threshold;
    int64_t tieEnd;
};

/// Needs only distributions, and for wide types one more pass.
std::shared_ptr<const PoolCut> cutOf(Job& job, const PruningPool& pool);

/// Scans the member as far as its last pruned tie, if only some of them go.
Cut cutOf(Job& job, const PruningPool& pool, size_t member);

} // namespace ws
