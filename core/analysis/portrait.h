#pragma once

#include "analysis/histogram.h"
#include "analysis/statistics.h"

namespace ws {

/// What the plots need of a tensor's values, to be binned at any scale without reading them again.
struct Portrait {
    Statistics statistics;
    std::shared_ptr<const Distribution> distribution;
    Interval bulk;  ///< Leaves out the few huge outliers, which would squeeze all the rest into one bin
    Interval whole; ///< Holds every finite value

    /// The values at the ends of a colour map, where each cell shows the peak of so many entries.
    Interval colourRange(int64_t entriesInCell) const;
};

Portrait portraitOf(Job& job, const Tensor& tensor);

} // namespace ws
