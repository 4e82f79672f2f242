// Loading 16-bit floats into float vectors. Highway compiles this once for each target, hence the guard.

#if defined(WS_CPU_LOAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_CPU_LOAD_INL_H
#undef WS_CPU_LOAD_INL_H
#else
#define WS_CPU_LOAD_INL_H
#endif

#include "compute/module_api.h"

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
        // Highway's own conversion mishandles NaN and infinity on targets without F16C.
        const Integers d;
        const auto magnitude = hn::BitCast(d, hn::ShiftRight<17>(hn::ShiftLeft<1>(high)));
        const auto exponentShift = hn::IfThenElse(hn::Gt(magnitude, hn::Set(d, 0x7BFF)), hn::Set(d, (255 - 31) << 23),
                                                  hn::Set(d, (127 - 15) << 23));
        const auto normal = hn::Add(hn::ShiftLeft<13>(magnitude), exponentShift);
        const auto subnormal = hn::BitCast(d, hn::Mul(hn::ConvertTo(Floats(), magnitude), hn::Set(Floats(), 0x1p-24F)));
        const auto bits = hn::IfThenElse(hn::Lt(magnitude, hn::Set(d, 0x0400)), subnormal, normal);
        return hn::BitCast(Floats(), hn::Or(hn::BitCast(Words(), bits), hn::And(high, hn::Set(Words(), 0x80000000U))));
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
