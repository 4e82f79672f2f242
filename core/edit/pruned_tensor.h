#pragma once

#include "analysis/change.h"
#include "edit/magnitude_cut.h"

#include <optional>

namespace ws {

/// `source` with the cut of one of the pool's members. The source is that member, or a weight tied to it.
TensorPtr prunedTensor(TensorPtr source, std::shared_ptr<const PruningPool> pool, size_t member);

/// For a 16-bit tensor that was only pruned, the change follows from its distribution, without a scan.
std::optional<Change> changeFromDistribution(Job& job, const Tensor& edited, const Tensor& reference);

} // namespace ws
