#include "analysis/pictures/histogram.h"

#include "tensor/float_bits.h"

#include <cmath>
#include <utility>

namespace ws {
namespace {

/// The far end of the values that a bin stands for.
double farEnd(const Distribution& distribution, float value) {
    const float next = floatFromBits(bitsOfFloat(value) + 0xFFFF);
    return distribution.exact || value == 0 ? value : next;
}

} // namespace

Histogram binned(const Distribution& distribution, double low, double high, int bins) {
    Histogram histogram{low, high, std::vector<double>(static_cast<size_t>(bins))};
    const auto position = [&](double value) { return (value - low) / histogram.binWidth(); };
    for (const Distribution::Bin& bin : distribution.bins) {
        if (bin.value == 0 || !std::isfinite(bin.value)) {
            continue;
        }
        // bfloat16 has so few values that some bins would be empty between full ones.
        const double halfStep = distribution.isBfloat16 ? std::ldexp(1.0, std::ilogb(bin.value) - 8) : 0;
        const double near = position(bin.value - halfStep);
        const double far = position(farEnd(distribution, bin.value) + halfStep);
        if (std::max(near, far) < 0 || std::min(near, far) > bins) {
            continue;
        }
        const double from = std::min(near, far);
        const double to = std::max(near, far);
        const auto count = static_cast<double>(bin.count);
        const int last = static_cast<int>(std::min<double>(to, bins - 1));
        for (int index = static_cast<int>(std::clamp<double>(from, 0, bins - 1)); index <= last; ++index) {
            const double overlap = std::min<double>(to, index + 1) - std::max<double>(from, index);
            histogram.counts[static_cast<size_t>(index)] += to > from ? count * overlap / (to - from) : count;
        }
    }
    // Rounding the running sum makes each count whole, and keeps the total.
    double sum = 0;
    for (double& count : histogram.counts) {
        const double before = std::exchange(sum, sum + count);
        count = std::round(sum) - std::round(before);
    }
    return histogram;
}

double magnitudeQuantile(const Distribution& distribution, double fraction) {
    MagnitudeCounts magnitudes;
    int64_t total = 0;
    for (const Distribution::Bin& bin : distribution.bins) {
        if (std::isfinite(bin.value) && bin.value != 0) {
            magnitudes.counts.emplace_back(std::abs(farEnd(distribution, bin.value)), bin.count);
            total += bin.count;
        }
    }
    magnitudes.sortAndMerge();
    int64_t seen = 0;
    for (const auto& [magnitude, count] : magnitudes.counts) {
        seen += count;
        if (static_cast<double>(seen) >= fraction * static_cast<double>(total)) {
            return magnitude;
        }
    }
    return 0;
}

} // namespace ws
