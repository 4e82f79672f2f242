#pragma once

// Estimates for a whole tensor from a few runs of values that are spread over it.

#include "analysis/statistics/change.h"
#include "model/model.h"

namespace ws {

/// Each weight's change from its reference, scaled up from its samples. A small tensor is measured whole.
std::vector<Change> sampleChanges(Job& job, const std::vector<const Weight*>& weights);

/// What one group of a quantized weight can hold.
struct Levels {
    std::vector<float> values; ///< Ascending
    int64_t group = 0;         ///< How many entries share them
};

/// Those of the sampled group whose range is the median. Empty unless a recipe packs the weight.
Levels typicalLevels(Job& job, const Weight& weight);

} // namespace ws
