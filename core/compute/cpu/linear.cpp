#include "compute/cpu/linear.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/linear.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE IntegerVector all(int32_t value) {
    return hn::Set(Integers(), value);
}

HWY_INLINE IntegerVector bitsOf(FloatVector values) {
    return hn::BitCast(Integers(), values);
}

HWY_INLINE FloatVector floatsFrom(IntegerVector bits) {
    return hn::BitCast(Floats(), bits);
}

/// Magnitudes have the same order as their bit patterns, so 16-bit values need no widening.
template <bool AreHalves>
void maximaOf(const FloatValues values, int64_t groupSize, float* maxima) {
    constexpr int64_t perWord = AreHalves ? 2 : 1;
    const int64_t step = perWord * laneCount();
    const auto* bytes = static_cast<const uint8_t*>(values.data);
    for (int64_t first = 0; first < values.count; first += groupSize) {
        const int64_t end = std::min(values.count, first + groupSize);
        IntegerVector largest = all(0);
        int64_t index = first;
        for (; index + step <= end; index += step) {
            const auto words = hn::LoadU(Integers(), reinterpret_cast<const int32_t*>(bytes + index * (4 / perWord)));
            const IntegerVector magnitudes = hn::And(words, all(AreHalves ? 0x7FFF7FFF : 0x7FFFFFFF));
            largest = hn::Max(largest, AreHalves ? hn::Max(magnitudes, hn::ShiftLeft<16>(magnitudes)) : magnitudes);
        }
        auto bits = static_cast<uint32_t>(hn::GetLane(hn::MaxOfLanes(Integers(), largest)));
        if constexpr (AreHalves) {
            const auto half = static_cast<uint16_t>(bits >> 16);
            bits = bitsOfFloat(values.type == WsFloat16 ? float16ToFloat(half) : bfloat16ToFloat(half));
        }
        *maxima++ = floatFromBits(std::max(bits, bitsOfFloat(largestMagnitude(values, index, end))));
    }
}

template <WsValueType Source>
HWY_INLINE FloatVector loadFinite(const void* values, int64_t index) {
    if constexpr (Source == WsFloat32) {
        return hn::LoadU(Floats(), static_cast<const float*>(values) + index);
    } else if constexpr (Source == WsFloat16) {
        const hn::Rebind<hwy::float16_t, Floats> halves;
        return hn::PromoteTo(Floats(), hn::LoadU(halves, static_cast<const hwy::float16_t*>(values) + index));
    } else {
        return loadHalves<Source>(static_cast<const uint16_t*>(values) + index);
    }
}

/// The low bits of each lane are `value` rounded, plus `shift`, which is even. Highway's own rounding breaks ties
/// differently on its scalar target.
HWY_INLINE IntegerVector roundedBits(FloatVector value, float shift) {
    return bitsOf(hn::Add(value, hn::Set(Floats(), 0x1.8p23F + shift)));
}

/// The bits of the power of two at or below each magnitude.
HWY_INLINE IntegerVector powerBits(FloatVector value, float smallestNormal) {
    return hn::Max(hn::And(bitsOf(value), all(floatInfinityBits)), bitsOf(hn::Set(Floats(), smallestNormal)));
}

// In both of these, adding a float whose spacing is that of the narrow type does the rounding.

HWY_INLINE FloatVector roundedToFloat16(FloatVector value) {
    const FloatVector large = floatsFrom(hn::Add(powerBits(value, 0x1p-14F), all(13 << 23 | 1 << 22)));
    return hn::Sub(hn::Add(value, large), large);
}

HWY_INLINE IntegerVector fp8Codes(FloatVector value) {
    const FloatVector magnitude = hn::Min(hn::Abs(value), hn::Set(Floats(), largestFp8));
    const IntegerVector power = powerBits(magnitude, smallestNormalFp8);
    const IntegerVector large = hn::Add(power, all(20 << 23));
    const IntegerVector steps = hn::Sub(bitsOf(hn::Add(magnitude, floatsFrom(large))), large);
    const IntegerVector below = hn::ShiftRight<20>(hn::Sub(power, bitsOf(hn::Set(Floats(), smallestNormalFp8))));
    return hn::Or(hn::Add(steps, below), hn::And(hn::ShiftRight<24>(bitsOf(value)), all(0x80)));
}

/// `scale` is `llmInt8Factor` for that type.
template <LinearType Type, WsValueType Source>
HWY_INLINE IntegerVector codesOf(FloatVector value, FloatVector scale) {
    if constexpr (Type == LinearType::Fp8) {
        return fp8Codes(hn::Div(value, scale));
    } else if constexpr (Type == LinearType::LlmInt8) {
        const FloatVector half = Source == WsFloat16 ? value : roundedToFloat16(value);
        return hn::And(roundedBits(hn::Mul(half, scale), 0), all(0xFF));
    } else {
        constexpr float shift = Type == LinearType::Int4 ? 8 : 128;
        const FloatVector scaled = hn::Max(hn::Div(value, scale), hn::Set(Floats(), -shift));
        return hn::And(roundedBits(hn::Min(scaled, hn::Set(Floats(), shift - 1)), shift), all(0xFF));
    }
}

template <LinearType Type, WsValueType Source>
void encodeGroups(const LinearGroups groups, const FloatValues values, uint8_t* codes) {
    const int64_t step = (Type == LinearType::Int4 ? 2 : 1) * laneCount();
    const float* scales = groups.scales;
    for (int64_t first = -groups.skipped; first < groups.count; first += groups.groupSize, ++scales) {
        const int64_t end = std::min(groups.count, first + groups.groupSize);
        const FloatVector scale = hn::Set(Floats(), Type == LinearType::LlmInt8 ? llmInt8Factor(*scales) : *scales);
        int64_t index = std::max<int64_t>(first, 0);
        for (; index + step <= end; index += step) {
            if constexpr (Type == LinearType::Int4) {
                FloatVector even;
                FloatVector odd;
                loadPairs<Source>(values.data, index, even, odd);
                const IntegerVector pairs =
                    hn::Or(codesOf<Type, Source>(even, scale), hn::ShiftLeft<4>(codesOf<Type, Source>(odd, scale)));
                hn::StoreU(hn::DemoteTo(Bytes(), pairs), Bytes(), codes + (index >> 1));
            } else {
                const IntegerVector found = codesOf<Type, Source>(loadFinite<Source>(values.data, index), scale);
                hn::StoreU(hn::DemoteTo(Bytes(), found), Bytes(), codes + index);
            }
        }
        for (int64_t byte = linearCodeBytes(Type, index); byte < linearCodeBytes(Type, end); ++byte) {
            codes[byte] = linearByte(groups, values, byte);
        }
    }
}

template <LinearType Type>
void encodeAs(const LinearGroups& groups, const FloatValues& values, uint8_t* codes) {
    if (values.type == WsFloat32) {
        encodeGroups<Type, WsFloat32>(groups, values, codes);
    } else if (values.type == WsFloat16) {
        encodeGroups<Type, WsFloat16>(groups, values, codes);
    } else {
        encodeGroups<Type, WsBfloat16>(groups, values, codes);
    }
}

HWY_INLINE FloatVector fp8Values(IntegerVector codes) {
    const IntegerVector magnitude = hn::And(codes, all(0x7F));
    const IntegerVector normal = hn::Add(hn::ShiftLeft<20>(magnitude), all((127 - 7) << 23));
    const FloatVector subnormal = hn::Mul(hn::ConvertTo(Floats(), magnitude), hn::Set(Floats(), smallestNormalFp8 / 8));
    const IntegerVector finite = hn::IfThenElse(hn::Gt(magnitude, all(7)), normal, bitsOf(subnormal));
    const IntegerVector bits = hn::IfThenElse(hn::Eq(magnitude, all(0x7F)), all(0x7FC00000), finite);
    return floatsFrom(hn::Or(bits, hn::ShiftLeft<24>(hn::Xor(codes, magnitude))));
}

template <LinearType Type>
HWY_INLINE FloatVector valuesOf(IntegerVector codes, FloatVector scale) {
    if constexpr (Type == LinearType::Fp8) {
        return hn::Mul(fp8Values(codes), scale);
    } else if constexpr (Type == LinearType::LlmInt8) {
        const FloatVector numbers = hn::ConvertTo(Floats(), hn::ShiftRight<24>(hn::ShiftLeft<24>(codes)));
        return hn::Mul(hn::Mul(numbers, scale), hn::Set(Floats(), llmInt8Step));
    } else {
        return hn::Mul(hn::ConvertTo(Floats(), hn::Sub(codes, all(Type == LinearType::Int4 ? 8 : 128))), scale);
    }
}

template <LinearType Type>
void decodeGroups(const LinearGroups groups, const uint8_t* codes, float* out) {
    const int64_t step = (Type == LinearType::Int4 ? 2 : 1) * laneCount();
    const float* scales = groups.scales;
    for (int64_t first = -groups.skipped; first < groups.count; first += groups.groupSize, ++scales) {
        const int64_t end = std::min(groups.count, first + groups.groupSize);
        const FloatVector scale = hn::Set(Floats(), *scales);
        int64_t index = std::max<int64_t>(first, 0);
        for (; index + step <= end; index += step) {
            const auto bytes = hn::PromoteTo(Integers(), hn::LoadU(Bytes(), codes + linearCodeBytes(Type, index)));
            if constexpr (Type == LinearType::Int4) {
                hn::StoreInterleaved2(valuesOf<Type>(hn::And(bytes, all(0xF)), scale),
                                      valuesOf<Type>(hn::ShiftRight<4>(bytes), scale), Floats(), out + index);
            } else {
                hn::StoreU(valuesOf<Type>(bytes, scale), Floats(), out + index);
            }
        }
        for (; index < end; ++index) {
            out[index] = linearElement(groups, codes, index);
        }
    }
}

void groupMaximaKernel(const FloatValues& values, int64_t groupSize, float* maxima) {
    if (values.type == WsFloat32) {
        maximaOf<false>(values, groupSize, maxima);
    } else {
        maximaOf<true>(values, groupSize, maxima);
    }
}

void encodeLinearKernel(const LinearGroups& groups, const FloatValues& values, uint8_t* codes) {
    switch (groups.type) {
    case LinearType::Int4:
        return encodeAs<LinearType::Int4>(groups, values, codes);
    case LinearType::Int8:
        return encodeAs<LinearType::Int8>(groups, values, codes);
    case LinearType::Fp8:
        return encodeAs<LinearType::Fp8>(groups, values, codes);
    case LinearType::LlmInt8:
        return encodeAs<LinearType::LlmInt8>(groups, values, codes);
    }
}

void decodeLinearKernel(const LinearGroups& groups, const uint8_t* codes, float* out) {
    switch (groups.type) {
    case LinearType::Int4:
        return decodeGroups<LinearType::Int4>(groups, codes, out);
    case LinearType::Int8:
        return decodeGroups<LinearType::Int8>(groups, codes, out);
    case LinearType::Fp8:
        return decodeGroups<LinearType::Fp8>(groups, codes, out);
    case LinearType::LlmInt8:
        return decodeGroups<LinearType::LlmInt8>(groups, codes, out);
    }
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(groupMaximaKernel);
HWY_EXPORT(encodeLinearKernel);
HWY_EXPORT(decodeLinearKernel);

void groupMaxima(const FloatValues& values, int64_t groupSize, float* maxima) {
    HWY_DYNAMIC_DISPATCH(groupMaximaKernel)(values, groupSize, maxima);
}

void encodeLinear(const LinearGroups& groups, const FloatValues& values, uint8_t* codes) {
    HWY_DYNAMIC_DISPATCH(encodeLinearKernel)(groups, values, codes);
}

void decodeLinear(const LinearGroups& groups, const uint8_t* codes, float* out) {
    HWY_DYNAMIC_DISPATCH(decodeLinearKernel)(groups, codes, out);
}

} // namespace ws::cpu
#endif
