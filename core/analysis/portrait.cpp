#include "analysis/portrait.h"

#include <numeric>

namespace ws {
namespace {

constexpr int bins = 160;
// Trained weights have a few huge outliers, which would squeeze all the rest into one bin and one colour.
constexpr double histogramCoverage = 0.9995;
constexpr double colourCoverage = 0.998;

} // namespace

Portrait portraitOf(Job& job, const Tensor& before, const Tensor& after) {
    const auto original = distributionOf(job, before);
    const Statistics extent = statisticsOf(job, before);
    const double largest = extent.finite > 0 ? std::max(-extent.min, extent.max) : 0;
    const auto reach = [&](double coverage) {
        const double quantile = magnitudeQuantile(*original, coverage);
        return quantile > 0 ? quantile : largest > 0 ? largest : 1;
    };
    const double limit = reach(histogramCoverage);
    double low = std::max(extent.min, -limit);
    double high = std::min(extent.max, limit);
    if (extent.finite == 0 || low >= high) {
        low = -1.25 * limit;
        high = 1.25 * limit;
    }
    // Wider than the rounding of a distribution's bins, so that the extremes are drawn whole.
    const double margin = std::max(-low, high) / 128;
    Portrait portrait{statisticsOf(job, after), binned(*original, low - margin, high + margin, bins),
                      binned(*distributionOf(job, after), low - margin, high + margin, bins), 0, reach(colourCoverage)};
    const double drawn = std::accumulate(portrait.after.counts.begin(), portrait.after.counts.end(), 0.0);
    portrait.beyondHistogram =
        std::max<int64_t>(0, portrait.statistics.finite - portrait.statistics.zeros - std::llround(drawn));
    return portrait;
}

} // namespace ws
