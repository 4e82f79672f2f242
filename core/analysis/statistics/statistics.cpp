#include "analysis/statistics/statistics.h"

#include "analysis/statistics/distribution.h"
#include "analysis/statistics/reading.h"
#include "compute/cpu/kernels.h"

namespace ws {
namespace {

/// The statistics of some of the values. Merging goes by the gap between two means, and where the mean is far larger
/// than the spread, that gap lies in the digits which a double drops.
struct PartialStatistics : Statistics {
    double residue = 0; ///< The rounding error of `mean`

    void setMean(double base, long double offset) {
        mean = static_cast<double>(base + offset);
        residue = static_cast<double>(static_cast<long double>(base) - mean + offset);
    }

    void add(const PartialStatistics& other) {
        if (finite == 0) {
            std::tie(min, max, mean, deviation, residue) =
                std::tie(other.min, other.max, other.mean, other.deviation, other.residue);
        } else if (other.finite > 0) {
            const long double share = static_cast<long double>(other.finite) / (finite + other.finite);
            const long double gap = static_cast<long double>(other.mean) - mean + (other.residue - residue);
            deviation = static_cast<double>(std::sqrt((1 - share) * deviation * deviation +
                                                      share * other.deviation * other.deviation +
                                                      share * (1 - share) * gap * gap));
            setMean(mean, residue + gap * share);
            min = std::min(min, other.min);
            max = std::max(max, other.max);
        }
        finite += other.finite;
        zeros += other.zeros;
        nans += other.nans;
        infinities += other.infinities;
    }
};

/// `forEach(visit)` calls `visit(value, count)` for all the values, and is run twice.
template <typename ForEach>
PartialStatistics inTwoPasses(const ForEach& forEach) {
    PartialStatistics found{{.min = HUGE_VAL, .max = -HUGE_VAL}};
    // With its wider exponent, no sum or square of doubles overflows.
    long double sum = 0;
    forEach([&](double value, int64_t count) {
        if (std::isfinite(value)) {
            found.finite += count;
            found.zeros += value == 0 ? count : 0;
            found.min = std::min(found.min, value);
            found.max = std::max(found.max, value);
            sum += static_cast<long double>(value) * count;
        } else {
            (std::isnan(value) ? found.nans : found.infinities) += count;
        }
    });
    if (found.finite == 0) {
        found.min = found.max = 0;
        return found;
    }
    const auto roughMean = static_cast<double>(std::clamp<long double>(sum / found.finite, found.min, found.max));
    long double gaps = 0;
    long double squares = 0;
    forEach([&](double value, int64_t count) {
        const long double gap = std::isfinite(value) ? static_cast<long double>(value) - roughMean : 0;
        gaps += gap * count;
        squares += gap * gap * count;
    });
    const long double offset = gaps / found.finite;
    found.setMean(roughMean, offset);
    found.deviation = static_cast<double>(std::sqrt(std::max(squares / found.finite - offset * offset, 0.0L)));
    return found;
}

template <typename Number>
PartialStatistics ofAny(const Number* values, int64_t count) {
    return inTwoPasses(
        [&](const auto& visit) { std::for_each(values, values + count, [&](Number value) { visit(value, 1); }); });
}

PartialStatistics ofFloats(const float* values, int64_t count) {
    const cpu::ShiftedSums sums = cpu::shiftedSums(values, count);
    if (!std::isfinite(sums.squares)) {
        return ofAny(values, count);
    }
    const double offset = sums.sum / static_cast<double>(count);
    const double variance = sums.squares / static_cast<double>(count) - offset * offset;
    PartialStatistics found{{count, sums.min, sums.max, 0, std::sqrt(std::max(variance, 0.0)), sums.zeros}};
    found.setMean(values[0], offset);
    return found;
}

PartialStatistics ofChunk(const Reader& reader, DType dtype, Range range) {
    const Scratch elements(range.count * (fitsFloat(dtype) ? bytesOf(dtype) : int64_t{sizeof(double)}));
    if (!fitsFloat(dtype)) {
        readDoubles(reader, dtype, range, elements.data<double>());
        return ofAny(elements.data<double>(), range.count);
    }
    reader.values(range, elements.data());
    const Scratch floats(pieceElements * int64_t{sizeof(float)});
    PartialStatistics total;
    for (int64_t first = 0; first < range.count; first += pieceElements) {
        const int64_t count = std::min(pieceElements, range.count - first);
        if (dtype != DType::F32) {
            cpu::toFloats(dtype, elements.data() + first * bytesOf(dtype), count, floats.data<float>());
        }
        total.add(ofFloats(dtype == DType::F32 ? elements.data<float>() + first : floats.data<float>(), count));
    }
    return total;
}

Statistics scan(Job& job, const Tensor& tensor) {
    const Reader reader = tensor.prepare(job);
    std::vector<PartialStatistics> chunks(static_cast<size_t>(chunkCount(tensor.elements())));
    job.forEach(std::ssize(chunks), [&](int64_t chunk) {
        chunks[static_cast<size_t>(chunk)] = ofChunk(reader, tensor.dtype(), chunkRange(tensor.elements(), chunk));
    });
    PartialStatistics total;
    for (const PartialStatistics& chunk : chunks) {
        total.add(chunk);
    }
    return total;
}

} // namespace

double Statistics::rootMeanSquare() const {
    return std::hypot(mean, deviation);
}

void Statistics::merge(const Statistics& other) {
    PartialStatistics both{*this};
    both.add({other});
    *this = static_cast<const Statistics&>(both);
}

Statistics statisticsOf(Job& job, const Tensor& tensor) {
    return *job.cache().get(makeKey("statistics", tensor.key()), [&] { return scan(job, tensor); });
}

Statistics statisticsFrom(const Distribution& distribution) {
    return inTwoPasses([&](const auto& visit) {
        for (const Distribution::Bin& bin : distribution.bins) {
            visit(bin.value, bin.count);
        }
        if (distribution.masked > 0) {
            visit(0.0, distribution.masked);
        }
    });
}

} // namespace ws
