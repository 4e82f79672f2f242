#include "analysis/statistics.h"

#include "analysis/distribution.h"

#include <limits>

namespace ws {
namespace {

/// Sums that can be merged without cancellation, also for a large mean with a tiny spread.
struct Moments {
    Statistics counts{.min = std::numeric_limits<double>::infinity(), .max = -std::numeric_limits<double>::infinity()};
    double squaredSpread = 0;

    /// `forEach(visit)` calls `visit(value, count)` for all the values, and is run twice.
    template <typename ForEach>
    static Moments of(const ForEach& forEach) {
        Statistics counts = Moments().counts;
        double sum = 0;
        forEach([&](double value, int64_t count) {
            if (std::isfinite(value)) {
                counts.finite += count;
                counts.zeros += value == 0 ? count : 0;
                counts.min = std::min(counts.min, value);
                counts.max = std::max(counts.max, value);
                sum += value * static_cast<double>(count);
            } else {
                (std::isnan(value) ? counts.nans : counts.infinities) += count;
            }
        });
        counts.mean = counts.finite > 0 ? sum / static_cast<double>(counts.finite) : 0;
        double spread = 0;
        forEach([&](double value, int64_t count) {
            spread +=
                std::isfinite(value) ? (value - counts.mean) * (value - counts.mean) * static_cast<double>(count) : 0;
        });
        return {counts, spread};
    }

    void merge(const Moments& other) {
        if (other.counts.finite > 0) {
            const double share =
                static_cast<double>(other.counts.finite) / static_cast<double>(counts.finite + other.counts.finite);
            const double gap = other.counts.mean - counts.mean;
            squaredSpread += other.squaredSpread + gap * share * static_cast<double>(counts.finite) * gap;
            counts.mean += gap * share;
        }
        counts.min = std::min(counts.min, other.counts.min);
        counts.max = std::max(counts.max, other.counts.max);
        counts.finite += other.counts.finite;
        counts.zeros += other.counts.zeros;
        counts.nans += other.counts.nans;
        counts.infinities += other.counts.infinities;
    }

    Statistics finish() const {
        Statistics statistics = counts;
        statistics.deviation = std::sqrt(squaredSpread / static_cast<double>(std::max<int64_t>(counts.finite, 1)));
        return statistics;
    }
};

Statistics fromDistribution(const Distribution& distribution) {
    const Moments moments = Moments::of([&](const auto& visit) {
        for (const Distribution::Bin& bin : distribution.bins) {
            visit(bin.value, bin.count);
        }
        if (distribution.masked > 0) {
            visit(0.0, distribution.masked);
        }
    });
    return moments.finish();
}

Statistics scan(Job& job, const Tensor& tensor) {
    const Reader reader = tensor.prepare(job);
    std::vector<Moments> chunks(static_cast<size_t>(chunkCount(tensor.elements())));
    job.forEach(std::ssize(chunks), [&](int64_t chunk) {
        const Range range = chunkRange(tensor.elements(), chunk);
        const Scratch scratch(range.count * int64_t{sizeof(double)});
        auto* values = scratch.data<double>();
        readDoubles(reader, tensor.dtype(), range, values);
        chunks[static_cast<size_t>(chunk)] = Moments::of([&](const auto& visit) {
            for (int64_t index = 0; index < range.count; ++index) {
                visit(values[index], 1);
            }
        });
    });
    Moments total;
    for (const Moments& chunk : chunks) {
        total.merge(chunk);
    }
    return total.finish();
}

} // namespace

Statistics statisticsOf(Job& job, const Tensor& tensor) {
    return *job.cache().get(makeKey("statistics", tensor.key()), [&] {
        return bytesOf(tensor.dtype()) <= 2 ? fromDistribution(*distributionOf(job, tensor)) : scan(job, tensor);
    });
}

} // namespace ws
