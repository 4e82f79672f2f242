#include "compute/cpu/kernels.h"

#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/reductions.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

using Doubles = hn::CappedTag<double, 8>;
using DoubleVector = hn::Vec<Doubles>;

HWY_INLINE int64_t doubleLanes() {
    return static_cast<int64_t>(hn::Lanes(Doubles()));
}

HWY_INLINE DoubleVector loadWidened(const float* values) {
    return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), values));
}

HWY_INLINE double total(DoubleVector sums) {
    return hn::GetLane(hn::SumOfLanes(Doubles(), sums));
}

/// Returns how many values it took: all but the tail.
int64_t findExtremes(const float* values, int64_t count, ShiftedSums& sums) {
    FloatVector low = hn::Set(Floats(), values[0]);
    FloatVector high = low;
    IntegerVector zeros = hn::Zero(Integers());
    int64_t index = 0;
    for (; index + laneCount() <= count; index += laneCount()) {
        const FloatVector loaded = hn::LoadU(Floats(), values + index);
        low = hn::Min(low, loaded);
        high = hn::Max(high, loaded);
        zeros = hn::Sub(zeros, hn::BitCast(Integers(), hn::VecFromMask(Floats(), hn::Eq(loaded, hn::Zero(Floats())))));
    }
    sums.min = hn::GetLane(hn::MinOfLanes(Floats(), low));
    sums.max = hn::GetLane(hn::MaxOfLanes(Floats(), high));
    sums.zeros = hn::GetLane(hn::SumOfLanes(Integers(), zeros));
    return index;
}

ShiftedSums shiftedSumsKernel(const float* values, int64_t count) {
    ShiftedSums sums{};
    for (int64_t index = findExtremes(values, count, sums); index < count; ++index) {
        sums.min = std::min(sums.min, values[index]);
        sums.max = std::max(sums.max, values[index]);
        sums.zeros += values[index] == 0 ? 1 : 0;
    }
    // Two sets of sums, so that each addition need not wait for the last.
    const DoubleVector shift = hn::Set(Doubles(), values[0]);
    DoubleVector evenSum = hn::Zero(Doubles());
    DoubleVector oddSum = evenSum;
    DoubleVector evenSquares = evenSum;
    DoubleVector oddSquares = evenSum;
    int64_t index = 0;
    for (; index + 2 * doubleLanes() <= count; index += 2 * doubleLanes()) {
        const DoubleVector even = hn::Sub(loadWidened(values + index), shift);
        const DoubleVector odd = hn::Sub(loadWidened(values + index + doubleLanes()), shift);
        evenSum = hn::Add(evenSum, even);
        oddSum = hn::Add(oddSum, odd);
        evenSquares = hn::MulAdd(even, even, evenSquares);
        oddSquares = hn::MulAdd(odd, odd, oddSquares);
    }
    sums.sum = total(hn::Add(evenSum, oddSum));
    sums.squares = total(hn::Add(evenSquares, oddSquares));
    for (; index < count; ++index) {
        const double shifted = static_cast<double>(values[index]) - values[0];
        sums.sum += shifted;
        sums.squares += shifted * shifted;
    }
    return sums;
}

PairSums pairSumsKernel(const float* first, const float* second, int64_t count) {
    DoubleVector largest = hn::Zero(Doubles());
    DoubleVector differences = largest;
    DoubleVector firsts = largest;
    DoubleVector seconds = largest;
    size_t equal = 0;
    int64_t index = 0;
    for (; index + doubleLanes() <= count; index += doubleLanes()) {
        const DoubleVector a = loadWidened(first + index);
        const DoubleVector b = loadWidened(second + index);
        const DoubleVector difference = hn::Sub(b, a);
        equal += hn::CountTrue(Doubles(), hn::Eq(a, b));
        largest = hn::Max(largest, hn::Abs(difference));
        differences = hn::MulAdd(difference, difference, differences);
        firsts = hn::MulAdd(a, a, firsts);
        seconds = hn::MulAdd(b, b, seconds);
    }
    PairSums sums{index - static_cast<int64_t>(equal), hn::GetLane(hn::MaxOfLanes(Doubles(), largest)),
                  total(differences), total(firsts), total(seconds)};
    for (; index < count; ++index) {
        const double a = first[index];
        const double b = second[index];
        sums.unequal += a != b ? 1 : 0;
        sums.largestDifference = std::max(sums.largestDifference, std::abs(b - a));
        sums.squaredDifferences += (b - a) * (b - a);
        sums.squaredFirst += a * a;
        sums.squaredSecond += b * b;
    }
    return sums;
}

double addSquaresKernel(const float* values, int64_t count, double* squares) {
    DoubleVector sums = hn::Zero(Doubles());
    int64_t index = 0;
    for (; index + doubleLanes() <= count; index += doubleLanes()) {
        const DoubleVector loaded = loadWidened(values + index);
        const DoubleVector square = hn::IfThenElseZero(hn::IsFinite(loaded), hn::Mul(loaded, loaded));
        hn::StoreU(hn::Add(hn::LoadU(Doubles(), squares + index), square), Doubles(), squares + index);
        sums = hn::Add(sums, square);
    }
    double sum = total(sums);
    for (; index < count; ++index) {
        const double square = std::isfinite(values[index]) ? static_cast<double>(values[index]) * values[index] : 0;
        squares[index] += square;
        sum += square;
    }
    return sum;
}

void foldPeaksKernel(const float* values, int64_t count, uint32_t* peaks, uint32_t* zeros) {
    int64_t index = 0;
    for (; index + laneCount() <= count; index += laneCount()) {
        const WordVector bits = hn::BitCast(Words(), hn::LoadU(Floats(), values + index));
        const WordVector magnitude = hn::ShiftLeft<1>(bits);
        const WordVector rotated = hn::Or(magnitude, hn::ShiftRight<31>(bits));
        const WordVector isZero = hn::VecFromMask(Words(), hn::Eq(magnitude, hn::Zero(Words())));
        hn::StoreU(hn::Max(hn::LoadU(Words(), peaks + index), rotated), Words(), peaks + index);
        hn::StoreU(hn::Sub(hn::LoadU(Words(), zeros + index), isZero), Words(), zeros + index);
    }
    for (; index < count; ++index) {
        peaks[index] = std::max(peaks[index], std::rotl(bitsOfFloat(values[index]), 1));
        zeros[index] += values[index] == 0 ? 1 : 0;
    }
}

void addScaledKernel(float factor, const float* values, int64_t count, float* sums) {
    // Not fused, so that an entry has the same value in a vector and in the tail.
    const FloatVector factors = hn::Set(Floats(), factor);
    int64_t index = 0;
    for (; index + laneCount() <= count; index += laneCount()) {
        const FloatVector product = hn::Mul(factors, hn::LoadU(Floats(), values + index));
        hn::StoreU(hn::Add(hn::LoadU(Floats(), sums + index), product), Floats(), sums + index);
    }
    for (; index < count; ++index) {
        sums[index] += factor * values[index];
    }
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(shiftedSumsKernel);
HWY_EXPORT(pairSumsKernel);
HWY_EXPORT(addSquaresKernel);
HWY_EXPORT(foldPeaksKernel);
HWY_EXPORT(addScaledKernel);

ShiftedSums shiftedSums(const float* values, int64_t count) {
    return HWY_DYNAMIC_DISPATCH(shiftedSumsKernel)(values, count);
}

PairSums pairSums(const float* first, const float* second, int64_t count) {
    return HWY_DYNAMIC_DISPATCH(pairSumsKernel)(first, second, count);
}

double addSquares(const float* values, int64_t count, double* squares) {
    return HWY_DYNAMIC_DISPATCH(addSquaresKernel)(values, count, squares);
}

void foldPeaks(const float* values, int64_t count, uint32_t* peaks, uint32_t* zeros) {
    HWY_DYNAMIC_DISPATCH(foldPeaksKernel)(values, count, peaks, zeros);
}

void addScaled(float factor, const float* values, int64_t count, float* sums) {
    HWY_DYNAMIC_DISPATCH(addScaledKernel)(factor, values, count, sums);
}

} // namespace ws::cpu
#endif
