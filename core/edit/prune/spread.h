#pragma once

#include "edit/prune/prune_step.h"

namespace ws {

/// The step's fraction of all the chosen weights, with less from the layers whose pruning changes the output most. It
/// runs the model at once.
WeightAmounts amountsBySensitivity(Draft& draft, const PruneStep& step, const std::vector<size_t>& chosen);

} // namespace ws
