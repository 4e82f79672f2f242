#pragma once

// The problem of SparseGPT, by Frantar and Alistarh: the sparse matrix whose output on sample data is nearest to the
// original's.

#include "edit/prune/prune_step.h"
#include "edit/prune/pruner.h"

namespace ws {

/// Replaces the values of the weights, which are unpacked, and gives each a pruner that masks its zeros.
std::vector<PrunerPtr> sparseGptPruners(Draft& draft, const PruneStep& step, const std::vector<size_t>& chosen,
                                        const WeightAmounts& amounts);

} // namespace ws
