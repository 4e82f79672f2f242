#include "analysis/statistics.h"

#include "analysis/distribution.h"
#include "analysis/reading.h"
#include "compute/cpu/kernels.h"

namespace ws {
namespace {

/// `forEach(visit)` calls `visit(value, count)` for all the values, and is run twice.
template <typename ForEach>
Statistics inTwoPasses(const ForEach& forEach) {
    Statistics found{.min = HUGE_VAL, .max = -HUGE_VAL};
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
    const long double mean = sum / std::max<int64_t>(found.finite, 1);
    long double spread = 0;
    forEach([&](double value, int64_t count) {
        spread += std::isfinite(value) ? (value - mean) * (value - mean) * count : 0;
    });
    found.mean = static_cast<double>(mean);
    found.deviation = static_cast<double>(std::sqrt(spread / std::max<int64_t>(found.finite, 1)));
    return found;
}

template <typename Number>
Statistics ofAny(const Number* values, int64_t count) {
    return inTwoPasses(
        [&](const auto& visit) { std::for_each(values, values + count, [&](Number value) { visit(value, 1); }); });
}

Statistics ofFloats(const float* values, int64_t count) {
    const cpu::ShiftedSums sums = cpu::shiftedSums(values, count);
    if (!std::isfinite(sums.squares)) {
        return ofAny(values, count);
    }
    const double offset = sums.sum / static_cast<double>(count);
    const double variance = sums.squares / static_cast<double>(count) - offset * offset;
    return {count, sums.min, sums.max, values[0] + offset, std::sqrt(std::max(variance, 0.0)), sums.zeros};
}

Statistics ofChunk(const Reader& reader, DType dtype, Range range) {
    const Scratch elements(range.count * (fitsFloat(dtype) ? bytesOf(dtype) : int64_t{sizeof(double)}));
    if (!fitsFloat(dtype)) {
        readDoubles(reader, dtype, range, elements.data<double>());
        return ofAny(elements.data<double>(), range.count);
    }
    reader.values(range, elements.data());
    const Scratch floats(pieceElements * int64_t{sizeof(float)});
    Statistics total;
    for (int64_t first = 0; first < range.count; first += pieceElements) {
        const int64_t count = std::min(pieceElements, range.count - first);
        if (dtype != DType::F32) {
            cpu::toFloats(dtype, elements.data() + first * bytesOf(dtype), count, floats.data<float>());
        }
        total.merge(ofFloats(dtype == DType::F32 ? elements.data<float>() + first : floats.data<float>(), count));
    }
    return total;
}

Statistics scan(Job& job, const Tensor& tensor) {
    const Reader reader = tensor.prepare(job);
    std::vector<Statistics> chunks(static_cast<size_t>(chunkCount(tensor.elements())));
    job.forEach(std::ssize(chunks), [&](int64_t chunk) {
        chunks[static_cast<size_t>(chunk)] = ofChunk(reader, tensor.dtype(), chunkRange(tensor.elements(), chunk));
    });
    Statistics total;
    for (const Statistics& chunk : chunks) {
        total.merge(chunk);
    }
    return total;
}

} // namespace

double Statistics::rootMeanSquare() const {
    return std::hypot(mean, deviation);
}

void Statistics::merge(const Statistics& other) {
    if (other.finite > 0) {
        const long double share = static_cast<long double>(other.finite) / (finite + other.finite);
        const long double gap = static_cast<long double>(other.mean) - mean;
        deviation =
            static_cast<double>(std::sqrt((1 - share) * deviation * deviation +
                                          share * other.deviation * other.deviation + share * (1 - share) * gap * gap));
        mean = static_cast<double>(mean + gap * share);
        min = finite > 0 ? std::min(min, other.min) : other.min;
        max = finite > 0 ? std::max(max, other.max) : other.max;
    }
    finite += other.finite;
    zeros += other.zeros;
    nans += other.nans;
    infinities += other.infinities;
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
