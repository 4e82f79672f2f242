#pragma once

#include "compute/rounding.h"

namespace ws {

/// Which grids the search of a group tries.
struct SearchEffort {
    /// As shares of the step that just covers the values. A negative one is of the other sign's step.
    std::vector<float> steps;
    /// For grids with an origin: how many steps of the values' span to leave out, below and above.
    std::vector<std::pair<float, float>> cuts;
    /// Then the factors next to the best, and the best grid itself, which was fitted to other levels.
    bool refines = false;
};

struct SearchEfforts {
    SearchEffort rough; ///< Finds the steps that a block's scale is chosen for
    SearchEffort fine;
    /// Multiplies a block's scale. Feedback makes values grow after the scale has been chosen.
    float headroom = 1;
    /// How far beyond the largest factor to put a block's largest step.
    std::vector<float> peakFactors{0};
};

SearchEfforts effortsFor(const RoundingScheme& scheme, bool feedsBack);

} // namespace ws
