// Vector forms of the float16 conversions in float_bits.h, with the same bits even for NaN. Highway's own mishandle
// NaN and infinity without F16C. Highway compiles this once for each target, hence the guard.

#if defined(WS_TENSOR_FLOAT16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_TENSOR_FLOAT16_INL_H
#undef WS_TENSOR_FLOAT16_INL_H
#else
#define WS_TENSOR_FLOAT16_INL_H
#endif

#include <hwy/highway.h>

#undef WS_HAS_F16C
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
#define WS_HAS_F16C 1
#else
#define WS_HAS_F16C 0
#endif

HWY_BEFORE_NAMESPACE();
namespace ws::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Floats>
HWY_INLINE hn::Vec<Floats> widenFloat16(Floats floats, hn::Vec<hn::Rebind<uint16_t, Floats>> halves) {
#if WS_HAS_F16C
    // The instruction is exact but for signalling NaNs, which it quiets.
    const auto converted = hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), halves));
    if (HWY_LIKELY(hn::AllFalse(floats, hn::IsNaN(converted)))) {
        return converted;
    }
#endif
    const hn::Rebind<int32_t, Floats> d;
    const auto wide = hn::PromoteTo(d, halves);
    const auto magnitude = hn::And(wide, hn::Set(d, 0x7FFF));
    const auto exponentShift = hn::IfThenElse(hn::Gt(magnitude, hn::Set(d, 0x7BFF)), hn::Set(d, (255 - 31) << 23),
                                              hn::Set(d, (127 - 15) << 23));
    const auto normal = hn::Add(hn::ShiftLeft<13>(magnitude), exponentShift);
    const auto subnormal = hn::BitCast(d, hn::Mul(hn::ConvertTo(floats, magnitude), hn::Set(floats, 0x1p-24F)));
    const auto bits = hn::IfThenElse(hn::Lt(magnitude, hn::Set(d, 0x0400)), subnormal, normal);
    return hn::BitCast(floats, hn::Or(bits, hn::ShiftLeft<16>(hn::Xor(wide, magnitude))));
}

template <typename Floats>
HWY_INLINE hn::Vec<hn::Rebind<uint16_t, Floats>> narrowToFloat16(Floats floats, hn::Vec<Floats> values) {
    const hn::Rebind<uint16_t, Floats> halves;
#if WS_HAS_F16C
    // The instruction would keep part of a NaN's payload.
    const auto plainNan = hn::BitCast(floats, hn::Set(hn::Rebind<int32_t, Floats>(), 0x7FC00000));
    const auto cleaned = hn::IfThenElse(hn::IsNaN(values), hn::CopySignToAbs(plainNan, values), values);
    return hn::BitCast(halves, hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), cleaned));
#else
    const hn::Rebind<int32_t, Floats> d;
    const auto magnitude = hn::And(hn::BitCast(d, values), hn::Set(d, 0x7FFFFFFF));
    const auto odd = hn::And(hn::ShiftRight<13>(magnitude), hn::Set(d, 1));
    const auto normal = hn::ShiftRight<13>(hn::Add(hn::Add(magnitude, hn::Set(d, 0xFFF - ((127 - 15) << 23))), odd));
    const auto half = hn::Set(floats, 0.5F);
    const auto subnormal = hn::Sub(hn::BitCast(d, hn::Add(hn::BitCast(floats, magnitude), half)), hn::BitCast(d, half));
    const auto ordered = hn::IfThenElse(hn::Lt(magnitude, hn::BitCast(d, hn::Set(floats, 0x1p-14F))), subnormal,
                                        hn::Min(normal, hn::Set(d, 0x7C00)));
    const auto rounded = hn::IfThenElse(hn::Gt(magnitude, hn::Set(d, 0x7F800000)), hn::Set(d, 0x7E00), ordered);
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(d, values)), hn::Set(d, 0x8000));
    return hn::DemoteTo(halves, hn::Or(rounded, sign));
#endif
}

} // namespace ws::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
