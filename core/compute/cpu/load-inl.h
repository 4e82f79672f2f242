// Loading 16-bit floats into float vectors. Highway compiles this once for each target, hence the guard.

#if defined(WS_CPU_LOAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_CPU_LOAD_INL_H
#undef WS_CPU_LOAD_INL_H
#else
#define WS_CPU_LOAD_INL_H
#endif

#include "compute/module_api.h"
#include "tensor/float16-inl.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A pair of these vectors spans at most 32 values, so they never straddle a quantization block.
using Floats = hn::CappedTag<float, 16>;
using Words = hn::Rebind<uint32_t, Floats>;
using Integers = hn::Rebind<int32_t, Floats>;
using Halves = hn::Rebind<uint16_t, Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;
using FloatVector = hn::Vec<Floats>;
using WordVector = hn::Vec<Words>;
using IntegerVector = hn::Vec<Integers>;

HWY_INLINE int64_t laneCount() {
    return static_cast<int64_t>(hn::Lanes(Floats()));
}

/// Widens the 16-bit floats held in the high halves of `high`, whose low halves are zero.
template <WsValueType Type>
HWY_INLINE FloatVector widen(WordVector high) {
    if constexpr (Type == WsBfloat16) {
        return hn::BitCast(Floats(), high);
    } else {
        const auto halves = hn::DemoteTo(Halves(), hn::BitCast(Integers(), hn::ShiftRight<16>(high)));
        return ws::HWY_NAMESPACE::widenFloat16(Floats(), halves);
    }
}

template <WsValueType Type>
HWY_INLINE FloatVector loadHalves(const uint16_t* values) {
    const auto halves = hn::LoadU(Halves(), values);
    if constexpr (Type == WsBfloat16) {
        return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
    } else {
        return ws::HWY_NAMESPACE::widenFloat16(Floats(), halves);
    }
}

/// Loads two vectors' worth of values from `index` on, split by even and odd position.
template <WsValueType Type>
HWY_INLINE void loadPairs(const void* values, int64_t index, FloatVector& even, FloatVector& odd) {
    if constexpr (Type == WsFloat32) {
        hn::LoadInterleaved2(Floats(), static_cast<const float*>(values) + index, even, odd);
    } else {
        const auto* first = static_cast<const uint16_t*>(values) + index;
        const WordVector pairs = hn::LoadU(Words(), reinterpret_cast<const uint32_t*>(first));
        even = widen<Type>(hn::ShiftLeft<16>(pairs));
        odd = widen<Type>(hn::And(pairs, hn::Set(Words(), 0xFFFF0000U)));
    }
}

} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
