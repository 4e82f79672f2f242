#include "base/scratch.h"
#include "compute/error_sums.h"

#include "compute/cpu/kernels.h"
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/floats.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

/// Returns how many values it converted: all but the tail.
template <WsValueType Type>
int64_t widenVectors(const uint16_t* halves, int64_t count, float* out) {
    int64_t index = 0;
    for (; index + laneCount() <= count; index += laneCount()) {
        hn::StoreU(loadHalves<Type>(halves + index), Floats(), out + index);
    }
    return index;
}

void toFloatsKernel(DType dtype, const std::byte* elements, int64_t count, float* out) {
    const auto* halves = reinterpret_cast<const uint16_t*>(elements);
    int64_t done = 0;
    if (dtype == DType::BF16) {
        done = widenVectors<WsBfloat16>(halves, count, out);
    } else if (dtype == DType::F16) {
        done = widenVectors<WsFloat16>(halves, count, out);
    }
    const ElementType& type = elementType(dtype);
    type.toFloats(elements + done * type.bytes, count - done, out + done);
}

WsErrorSums errorSumsKernel(const float* before, const float* after, int64_t count) {
    // A true comparison is -1 in every lane.
    IntegerVector zeros = hn::Zero(Integers());
    IntegerVector lostZeros = zeros;
    const auto add = [&](int64_t index, FloatVector sum) HWY_ATTR {
        const FloatVector old = hn::LoadU(Floats(), before + index);
        const FloatVector now = hn::LoadU(Floats(), after + index);
        const auto isZero = [](FloatVector values) HWY_ATTR {
            return hn::BitCast(Integers(), hn::VecFromMask(Floats(), hn::Eq(values, hn::Zero(Floats()))));
        };
        zeros = hn::Sub(zeros, isZero(now));
        lostZeros = hn::Sub(lostZeros, hn::AndNot(isZero(now), isZero(old)));
        return hn::Add(sum, hn::Mul(hn::Sub(old, now), hn::Sub(old, now)));
    };
    const int64_t whole = count / errorLanes * errorLanes;
    std::array<float, errorLanes> squares{};
    for (int64_t lane = 0; lane < errorLanes; lane += 2 * laneCount()) {
        // Two sums, so that each addition need not wait for the last.
        FloatVector first = hn::Zero(Floats());
        FloatVector second = first;
        for (int64_t index = lane; index < whole; index += errorLanes) {
            first = add(index, first);
            second = add(index + laneCount(), second);
        }
        hn::StoreU(first, Floats(), squares.data() + lane);
        hn::StoreU(second, Floats(), squares.data() + lane + laneCount());
    }
    WsErrorSums errorSums{0, hn::GetLane(hn::SumOfLanes(Integers(), zeros)),
                          hn::GetLane(hn::SumOfLanes(Integers(), lostZeros))};
    for (int64_t index = whole; index < count; ++index) {
        float& lane = squares[static_cast<size_t>(index - whole)];
        errorSums.squares = lane;
        addError(errorSums, before[index], after[index]);
        lane = errorSums.squares;
    }
    errorSums.squares = foldSquares(squares.data());
    return errorSums;
}

const char* targetName() {
    // Highway calls AVX-512 "AVX3".
    return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(toFloatsKernel);
HWY_EXPORT(errorSumsKernel);
HWY_EXPORT(targetName);

const char* simdTarget() {
    return HWY_DYNAMIC_DISPATCH(targetName)();
}

void toFloats(DType dtype, const std::byte* elements, int64_t count, float* out) {
    HWY_DYNAMIC_DISPATCH(toFloatsKernel)(dtype, elements, count, out);
}

WsErrorSums errorSumsBetween(const float* before, const float* after, int64_t count) {
    return HWY_DYNAMIC_DISPATCH(errorSumsKernel)(before, after, count);
}

void readFloats(const Reader& reader, DType dtype, Range range, float* out) {
    if (dtype == DType::F32) {
        reader.values(range, reinterpret_cast<std::byte*>(out));
        return;
    }
    const Scratch elements(range.count * bytesOf(dtype));
    reader.values(range, elements.data());
    toFloats(dtype, elements.data(), range.count, out);
}

} // namespace ws::cpu
#endif
