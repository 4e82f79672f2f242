#pragma once

#include "analysis/pictures/histogram.h"
#include "analysis/statistics/statistics.h"

namespace ws {

/// What the plots need of a tensor's values, to be binned at any scale without reading them again.
struct ValueSummary {
    Statistics statistics;
    std::shared_ptr<const Distribution> distribution;
    Interval bulk;  ///< Leaves out the few huge outliers, which would squeeze all the rest into one bin
    Interval whole; ///< Holds every finite value

    /// The values at the ends of a colour map, where each cell shows the peak of so many entries.
    Interval colourRange(int64_t entriesInCell) const;
};

ValueSummary summarizeValues(Job& job, const Tensor& tensor);

} // namespace ws
