#pragma once

// Wanda, by Sun, Liu, Bair and Kolter: a weight's score is its magnitude times the norm of its input feature on a
// calibration text, and the weights of one output compete.

#include "edit/prune/prune_step.h"
#include "edit/prune/pruner.h"

namespace ws {

/// A pruner for each of the chosen weights, which are unpacked. The first to be applied runs the model, layer by layer
/// and each after those before it were pruned.
std::vector<PrunerPtr> wandaPruners(Draft& draft, const PruneStep& step, const std::vector<size_t>& chosen,
                                    const WeightAmounts& amounts);

} // namespace ws
