#include "analysis/compare/difference.h"

#include "analysis/statistics/reading.h"
#include "base/scratch.h"
#include "compute/cpu/kernels.h"

#include <cmath>
#include <complex>

namespace ws {
namespace {

/// Holds any element exactly, 64-bit integers too.
using Exact = std::complex<long double>;

template <typename Number>
void widenAll(const Scratch& elements, std::vector<Exact>& out) {
    std::transform(elements.data<Number>(), elements.data<Number>() + out.size(), out.begin(), [](Number number) {
        if constexpr (std::is_integral_v<Number>) {
            return Exact(static_cast<long double>(number));
        } else {
            return Exact(number);
        }
    });
}

std::vector<Exact> readExactly(const Reader& reader, DType dtype, Range range) {
    std::vector<Exact> values(static_cast<size_t>(range.count));
    const Scratch elements(range.count * std::max<int64_t>(bytesOf(dtype), sizeof(double)));
    const auto widen = dtype == DType::I64    ? widenAll<int64_t>
                       : dtype == DType::U64  ? widenAll<uint64_t>
                       : dtype == DType::C64  ? widenAll<std::complex<float>>
                       : dtype == DType::C128 ? widenAll<std::complex<double>>
                                              : nullptr;
    if (widen != nullptr) {
        reader.values(range, elements.data());
        widen(elements, values);
    } else {
        readDoubles(reader, dtype, range, elements.data<double>());
        widenAll<double>(elements, values);
    }
    return values;
}

template <typename Number>
bool isSame(Number a, Number b) {
    return a == b || (std::isnan(a) && std::isnan(b));
}

bool isSame(Exact a, Exact b) {
    return isSame(a.real(), b.real()) && isSame(a.imag(), b.imag());
}

void addPair(Exact before, Exact after, Difference& sums) {
    const auto squared = [](Exact number) { return number.real() * number.real() + number.imag() * number.imag(); };
    const int64_t unequal = isSame(before, after) ? 0 : 1;
    sums.unequal += unequal;
    if (!std::isfinite(squared(before) + squared(after))) {
        sums.nonFinite += unequal;
        return;
    }
    ++sums.compared;
    sums.largest = std::max(sums.largest, static_cast<double>(std::sqrt(squared(after - before))));
    sums.squaredDifferences += squared(after - before);
    sums.squaredBefore += squared(before);
    sums.squaredAfter += squared(after);
    sums.products += before.real() * after.real() + before.imag() * after.imag();
}

Difference ofFloats(const float* before, const float* after, int64_t count) {
    const cpu::PairSums sums = cpu::pairSums(before, after, count);
    // The products follow from the three sums of squares, unless one side is so much larger that the subtraction loses
    // all digits.
    constexpr double widestRatio = 1e8;
    const auto [smaller, larger] = std::minmax(sums.squaredFirst, sums.squaredSecond);
    if (std::isfinite(sums.squaredDifferences) && (smaller == 0 || larger < widestRatio * smaller)) {
        const double products = smaller == 0 ? 0 : (smaller + larger - sums.squaredDifferences) / 2;
        return {count,
                sums.unequal,
                0,
                sums.largestDifference,
                sums.squaredDifferences,
                sums.squaredFirst,
                sums.squaredSecond,
                products};
    }
    Difference careful;
    for (int64_t index = 0; index < count; ++index) {
        addPair(before[index], after[index], careful);
    }
    return careful;
}

/// The readers of both tensors.
struct Pair {
    Pair(Job& job, const Tensor& before, const Tensor& after)
        : readers{before.prepare(job), after.prepare(job)}, types{before.dtype(), after.dtype()} {}

    bool areFloats() const { return fitsFloat(types[0]) && fitsFloat(types[1]); }
    void readFloats(size_t side, Range range, float* out) const {
        cpu::readFloats(readers[side], types[side], range, out);
    }
    std::vector<Exact> read(size_t side, Range range) const { return readExactly(readers[side], types[side], range); }

    std::array<Reader, 2> readers;
    std::array<DType, 2> types;
};

Difference ofChunk(const Pair& pair, Range range) {
    Difference sums;
    if (!pair.areFloats()) {
        const std::vector<Exact> before = pair.read(0, range);
        const std::vector<Exact> after = pair.read(1, range);
        for (size_t index = 0; index < before.size(); ++index) {
            addPair(before[index], after[index], sums);
        }
        return sums;
    }
    const Scratch both(2 * range.count * int64_t{sizeof(float)});
    auto* before = both.data<float>();
    pair.readFloats(0, range, before);
    pair.readFloats(1, range, before + range.count);
    for (int64_t first = 0; first < range.count; first += pieceElements) {
        sums += ofFloats(before + first, before + range.count + first, std::min(pieceElements, range.count - first));
    }
    return sums;
}

void subtract(const Pair& pair, Range range, std::byte* out) {
    if (!pair.areFloats()) {
        std::ranges::transform(
            pair.read(0, range), pair.read(1, range), reinterpret_cast<double*>(out), [](Exact before, Exact after) {
                const Exact difference = isSame(before, after) ? Exact() : after - before;
                return static_cast<double>(difference.imag() == 0 ? difference.real() : std::abs(difference));
            });
        return;
    }
    const Scratch before(range.count * int64_t{sizeof(float)});
    auto* after = reinterpret_cast<float*>(out);
    pair.readFloats(0, range, before.data<float>());
    pair.readFloats(1, range, after);
    std::transform(after, after + range.count, before.data<float>(), after,
                   [](float now, float then) { return isSame(now, then) ? 0 : now - then; });
}

} // namespace

double Difference::rmse() const {
    return compared > 0 ? static_cast<double>(std::sqrt(squaredDifferences / compared)) : 0;
}

double Difference::relative() const {
    return squaredBefore > 0        ? static_cast<double>(std::sqrt(squaredDifferences / squaredBefore))
           : squaredDifferences > 0 ? 1
                                    : 0;
}

std::optional<double> Difference::cosine() const {
    if (squaredBefore == 0 || squaredAfter == 0) {
        return std::nullopt;
    }
    return std::clamp(static_cast<double>(products / std::sqrt(squaredBefore * squaredAfter)), -1.0, 1.0);
}

Difference& Difference::operator+=(const Difference& other) {
    compared += other.compared;
    unequal += other.unequal;
    nonFinite += other.nonFinite;
    largest = std::max(largest, other.largest);
    squaredDifferences += other.squaredDifferences;
    squaredBefore += other.squaredBefore;
    squaredAfter += other.squaredAfter;
    products += other.products;
    return *this;
}

Difference differenceOf(Job& job, const Tensor& before, const Tensor& after) {
    return *job.cache().get(makeKey("differences", before.key(), after.key()), [&] {
        const Pair pair(job, before, after);
        std::vector<Difference> chunks(static_cast<size_t>(chunkCount(before.elements())));
        job.forEach(std::ssize(chunks), [&](int64_t chunk) {
            chunks[static_cast<size_t>(chunk)] = ofChunk(pair, chunkRange(before.elements(), chunk));
        });
        Difference total;
        for (const Difference& chunk : chunks) {
            total += chunk;
        }
        return total;
    });
}

TensorPtr differenceTensor(TensorPtr before, TensorPtr after) {
    const DType dtype = fitsFloat(before->dtype()) && fitsFloat(after->dtype()) ? DType::F32 : DType::F64;
    const Shape shape = after->shape();
    const Key key = makeKey("difference", before->key(), after->key());
    return makeTensor(dtype, shape, key, [before = std::move(before), after = std::move(after)](Job& job) {
        return Reader{[pair = Pair(job, *before, *after)](Range range, std::byte* out) { subtract(pair, range, out); }};
    });
}

} // namespace ws
