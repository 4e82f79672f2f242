#include "base/scratch.h"
#include "compute/cpu/kernels.h"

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
        const WordVector words = hn::PromoteTo(Words(), hn::LoadU(Halves(), halves + index));
        hn::StoreU(widen<Type>(hn::ShiftLeft<16>(words)), Floats(), out + index);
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

HWY_INLINE FloatVector addSquaredDistance(const float* a, const float* b, FloatVector sum) {
    const FloatVector difference = hn::Sub(hn::LoadU(Floats(), a), hn::LoadU(Floats(), b));
    return hn::MulAdd(difference, difference, sum);
}

float squaredDistanceKernel(const float* a, const float* b, int64_t count) {
    // Two sums, so that each addition need not wait for the last.
    FloatVector first = hn::Zero(Floats());
    FloatVector second = hn::Zero(Floats());
    int64_t index = 0;
    for (; index + 2 * laneCount() <= count; index += 2 * laneCount()) {
        first = addSquaredDistance(a + index, b + index, first);
        second = addSquaredDistance(a + index + laneCount(), b + index + laneCount(), second);
    }
    float sum = hn::GetLane(hn::SumOfLanes(Floats(), hn::Add(first, second)));
    for (; index < count; ++index) {
        sum += (a[index] - b[index]) * (a[index] - b[index]);
    }
    return sum;
}

int64_t countZerosKernel(const float* values, int64_t count) {
    size_t zeros = 0;
    int64_t index = 0;
    for (; index + laneCount() <= count; index += laneCount()) {
        zeros += hn::CountTrue(Floats(), hn::Eq(hn::LoadU(Floats(), values + index), hn::Zero(Floats())));
    }
    return static_cast<int64_t>(zeros) + std::count(values + index, values + count, 0.0F);
}

const char* targetName() {
    // Highway's "AVX3" is known to everyone else by another name.
    return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(toFloatsKernel);
HWY_EXPORT(squaredDistanceKernel);
HWY_EXPORT(countZerosKernel);
HWY_EXPORT(targetName);

const char* simdTarget() {
    return HWY_DYNAMIC_DISPATCH(targetName)();
}

void toFloats(DType dtype, const std::byte* elements, int64_t count, float* out) {
    HWY_DYNAMIC_DISPATCH(toFloatsKernel)(dtype, elements, count, out);
}

float squaredDistance(const float* a, const float* b, int64_t count) {
    return HWY_DYNAMIC_DISPATCH(squaredDistanceKernel)(a, b, count);
}

int64_t countZeros(const float* values, int64_t count) {
    return HWY_DYNAMIC_DISPATCH(countZerosKernel)(values, count);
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
