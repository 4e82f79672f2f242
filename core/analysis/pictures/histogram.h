#pragma once

#include "analysis/statistics/distribution.h"

namespace ws {

struct Interval {
    double low = 0;
    double high = 0;

    bool operator==(const Interval&) const = default;
};

/// Counts in equal bins, for drawing. Zeros are counted separately, since after pruning they far outnumber every bin.
struct Histogram {
    double low = 0;
    double high = 0;
    std::vector<double> counts;

    double binWidth() const { return (high - low) / static_cast<double>(counts.size()); }
    double centre(size_t bin) const { return low + (static_cast<double>(bin) + 0.5) * binWidth(); }
};

/// The finite, nonzero values from `low` to `high`. Where the distribution is not exact, each of its bins is
/// shared evenly among those it overlaps, and so is a bfloat16 among the numbers that round to it.
Histogram binned(const Distribution& distribution, double low, double high, int bins);

/// The magnitude that `fraction` of the finite, nonzero values do not exceed, to within a bin.
double magnitudeQuantile(const Distribution& distribution, double fraction);

} // namespace ws
