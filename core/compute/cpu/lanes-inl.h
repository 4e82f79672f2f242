// A number for each row of a tile, with the operators of a float, so that a search over many rows at once reads as one
// over a single row. Rows never mix, so the width of a vector changes nothing. Highway compiles this once for each
// target, hence the guard.

#if defined(WS_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_CPU_LANES_INL_H
#undef WS_CPU_LANES_INL_H
#else
#define WS_CPU_LANES_INL_H
#endif

#include "compute/cpu/load-inl.h"
#include "compute/rounding.h"
#include "tensor/float_bits.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {

/// Several vectors, so that one can go on while another waits for a result.
constexpr int tileVectors = 4;
constexpr int64_t tileRows = tileVectors * hn::MaxLanes(Floats());

#define WS_EACH_VECTOR(Result, expression)                                                                             \
    Result result;                                                                                                     \
    _Pragma("GCC unroll 4") for (int at = 0; at < tileVectors; ++at) {                                                 \
        result.parts[at] = (expression);                                                                               \
    }                                                                                                                  \
    return result

/// The alignment is stated, since the standard library is compiled without the target and would not see it.
struct alignas(64) Lanes {
    FloatVector parts[tileVectors];

    float& operator[](int64_t row) { return reinterpret_cast<float*>(parts)[row]; }
    float operator[](int64_t row) const { return reinterpret_cast<const float*>(parts)[row]; }
};

struct LaneMask {
    hn::Mask<Floats> parts[tileVectors];
};

HWY_INLINE Lanes each(float number) {
    WS_EACH_VECTOR(Lanes, hn::Set(Floats(), number));
}
HWY_INLINE Lanes eachBits(uint32_t bits) {
    WS_EACH_VECTOR(Lanes, hn::BitCast(Floats(), hn::Set(Words(), bits)));
}
/// Vector by vector. An assignment would go through memory in smaller pieces.
HWY_INLINE Lanes copyOf(const Lanes& lanes) {
    WS_EACH_VECTOR(Lanes, lanes.parts[at]);
}

HWY_INLINE Lanes operator+(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::Add(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes operator-(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::Sub(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes operator*(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::Mul(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes operator/(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::Div(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes operator&(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::And(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes operator|(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::Or(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes operator^(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::Xor(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes operator*(const Lanes& left, float right) {
    return left * each(right);
}
HWY_INLINE Lanes operator-(const Lanes& lanes) {
    WS_EACH_VECTOR(Lanes, hn::Neg(lanes.parts[at]));
}
HWY_INLINE LaneMask operator<(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(LaneMask, hn::Lt(left.parts[at], right.parts[at]));
}
HWY_INLINE LaneMask operator==(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(LaneMask, hn::Eq(left.parts[at], right.parts[at]));
}

HWY_INLINE Lanes where(const LaneMask& mask, const Lanes& chosen, const Lanes& otherwise) {
    WS_EACH_VECTOR(Lanes, hn::IfThenElse(mask.parts[at], chosen.parts[at], otherwise.parts[at]));
}
HWY_INLINE Lanes lesser(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::Min(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes greater(const Lanes& left, const Lanes& right) {
    WS_EACH_VECTOR(Lanes, hn::Max(left.parts[at], right.parts[at]));
}
HWY_INLINE Lanes magnitude(const Lanes& lanes) {
    WS_EACH_VECTOR(Lanes, hn::Abs(lanes.parts[at]));
}
HWY_INLINE Lanes squareRoot(const Lanes& lanes) {
    WS_EACH_VECTOR(Lanes, hn::Sqrt(lanes.parts[at]));
}

/// Fused where the processor can, so only for error feedback, whose results may differ between machines.
HWY_INLINE Lanes plusProduct(const Lanes& sum, const Lanes& lanes, float factor) {
    WS_EACH_VECTOR(Lanes, hn::MulAdd(lanes.parts[at], hn::Set(Floats(), factor), sum.parts[at]));
}

/// The number that some bits of each float make.
HWY_INLINE Lanes bitField(const Lanes& lanes, int first, int count) {
    WS_EACH_VECTOR(Lanes,
                   hn::ConvertTo(Floats(), hn::And(hn::ShiftRightSame(hn::BitCast(Integers(), lanes.parts[at]), first),
                                                   hn::Set(Integers(), (1 << count) - 1))));
}

#undef WS_EACH_VECTOR

HWY_INLINE Lanes signBit(const Lanes& lanes) {
    return lanes & eachBits(0x8000'0000);
}
HWY_INLINE Lanes clamped(const Lanes& lanes, float lowest, float highest) {
    return lesser(greater(lanes, each(lowest)), each(highest));
}

/// For magnitudes below 2^22. Floats near the constant are 1 apart.
HWY_INLINE Lanes nearestInteger(const Lanes& lanes) {
    return lanes + each(0x1.8p23F) - each(0x1.8p23F);
}

/// Zero where the divisor is zero, or so small that the quotient might overflow.
HWY_INLINE Lanes quotient(const Lanes& dividend, const Lanes& divisor) {
    return where(each(1e-28F) < magnitude(divisor), dividend / divisor, each(0));
}

HWY_INLINE Lanes nearestFloat(const Lanes& lanes, FloatPrecision precision) {
    const Lanes power = greater(lanes & eachBits(floatInfinityBits), each(precision.smallestNormal));
    const Lanes rounder = power * (1.5F * static_cast<float>(1 << (23 - precision.fractionBits)));
    return lanes + rounder - rounder;
}

} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
