#include "analysis/pictures/value_summary.h"

#include "analysis/statistics/reading.h"

namespace ws {
namespace {

/// All of one sign and far from zero, as the weights of a norm are.
bool isNarrow(const Statistics& statistics) {
    return statistics.finite > 0 && statistics.max - statistics.min < 0.75 * statistics.largestMagnitude();
}

/// Counts in equal steps from the least value to the greatest.
Distribution countEvenly(Job& job, const Tensor& tensor, const Statistics& statistics) {
    constexpr size_t steps = 8192;
    const double step = (statistics.max - statistics.min) / (steps - 1);
    const Reader reader = tensor.prepare(job);
    std::vector<std::atomic<int64_t>> totals(steps);
    job.forEach(chunkCount(tensor.elements()), [&](int64_t chunk) {
        const Range range = chunkRange(tensor.elements(), chunk);
        const Scratch values(range.count * int64_t{sizeof(double)});
        readDoubles(reader, tensor.dtype(), range, values.data<double>());
        std::vector<int64_t> counts(steps);
        for (const double value : std::span(values.data<double>(), static_cast<size_t>(range.count))) {
            if (std::isfinite(value)) {
                const double position = step > 0 ? std::round((value - statistics.min) / step) : 0;
                ++counts[std::min(static_cast<size_t>(position), steps - 1)];
            }
        }
        for (size_t index = 0; index < steps; ++index) {
            totals[index] += counts[index];
        }
    });
    Distribution distribution;
    distribution.exact = true;
    for (size_t index = 0; index < steps; ++index) {
        if (totals[index] > 0) {
            distribution.bins.push_back(
                {static_cast<float>(statistics.min + static_cast<double>(index) * step), totals[index]});
        }
    }
    return distribution;
}

double reachOf(const ValueSummary& summary, double coverage) {
    const double largest = summary.statistics.largestMagnitude();
    const double quantile = std::min(magnitudeQuantile(*summary.distribution, coverage), largest);
    return quantile > 0 ? quantile : largest > 0 ? largest : 1;
}

/// With room for the extremes to be drawn whole.
Interval widened(double low, double high) {
    const double margin = high > low ? high / 64 - low / 64 : low != 0 ? std::abs(low) / 4 : 1;
    return {low - margin, high + margin};
}

} // namespace

Interval ValueSummary::colourRange(int64_t entriesInCell) const {
    if (isNarrow(statistics) && statistics.min < statistics.max) {
        return {statistics.min, statistics.max};
    }
    // About one cell in a hundred is beyond the ends.
    const double limit = reachOf(*this, 1 - std::min(0.002, 0.01 / static_cast<double>(entriesInCell)));
    return {-limit, limit};
}

ValueSummary summarizeValues(Job& job, const Tensor& tensor) {
    ValueSummary summary{{}, distributionOf(job, tensor), {}, {}};
    const bool isExact = summary.distribution->exact;
    const Statistics& statistics = summary.statistics =
        isExact ? statisticsFrom(*summary.distribution) : statisticsOf(job, tensor);
    if (!isExact && isNarrow(statistics)) {
        // The top 16 bits cannot tell such values apart.
        summary.distribution = job.cache().get(makeKey("even distribution", tensor.key()),
                                               [&] { return countEvenly(job, tensor, statistics); });
    }
    summary.whole = statistics.finite > 0 ? widened(statistics.min, statistics.max) : widened(0, 0);
    const double limit = reachOf(summary, 0.9995);
    const Interval bulk{std::max(statistics.min, -limit), std::min(statistics.max, limit)};
    summary.bulk = bulk.low < bulk.high ? widened(bulk.low, bulk.high) : summary.whole;
    return summary;
}

} // namespace ws
