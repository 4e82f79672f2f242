#pragma once

#include "analysis/histogram.h"
#include "analysis/statistics.h"

namespace ws {

/// A tensor's values before and after a recipe, on shared scales. The scales come from the values before, so
/// that they hold still while a slider moves.
struct Portrait {
    Statistics statistics; ///< Of the values after
    Histogram before;
    Histogram after;
    int64_t beyondHistogram = 0; ///< Outliers after, which the histogram's range leaves out
    double colourLimit = 1;      ///< The magnitude at the ends of a colour map
};

Portrait portraitOf(Job& job, const Tensor& before, const Tensor& after);

} // namespace ws
