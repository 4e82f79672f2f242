#pragma once

#include "analysis/statistics/change.h"
#include "model/model.h"

namespace ws {

/// Receives bytes for `offset` within one of a weight's stored entries, from any thread.
using EntrySink = std::function<void(size_t weight, size_t entry, int64_t offset, const void* data, int64_t bytes)>;

/// Computes the chosen weights once, chunk by chunk on all cores, and measures what changed in each. An export
/// is this pass with a sink, and its preview is this pass without one.
std::vector<Change> computeWeights(Job& job, const Model& model, const std::vector<size_t>& chosen,
                                   const EntrySink& sink);

} // namespace ws
