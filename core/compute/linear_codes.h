#pragma once

// Types whose value is a code times the scale of its group: compressed-tensors' integers and fp8, and LLM.int8. Every
// value is rounded to the nearest code, ties to even. This is the scalar reference.

#include "compute/float_values.h"

#include <cmath>

namespace ws {

enum class LinearType : uint8_t {
    Int4,    ///< -8 to 7 plus 8, two to a byte, the first in the low half
    Int8,    ///< -128 to 127 plus 128
    Fp8,     ///< E4M3, which has NaN but no infinity
    LlmInt8, ///< Signed bytes. The scale is the group's largest magnitude, which 127 stands for.
};

constexpr float largestFp8 = 448;
constexpr float smallestNormalFp8 = 0x1p-6F;
constexpr float llmInt8Step = 1.0F / 127;

/// Consecutive elements and the scales of their groups. For Int4, all three sizes are even.
struct LinearGroups {
    LinearType type;
    int64_t count;
    int64_t groupSize;
    int64_t skipped; ///< How many elements of the first group come before these
    const float* scales;
};

WS_HOST_DEVICE constexpr int64_t linearCodeBytes(LinearType type, int64_t count) {
    return type == LinearType::Int4 ? count / 2 : count;
}

/// How a group's scale follows from its largest magnitude.
struct LinearScaling {
    LinearType type;
    WsValueType precision; ///< Float16 for LlmInt8

    WS_HOST_DEVICE float rounded(float value) const {
        return precision == WsFloat32   ? value
               : precision == WsFloat16 ? float16ToFloat(floatToFloat16(value))
                                        : bfloat16ToFloat(floatToBfloat16(value));
    }

    /// What the code that is furthest from zero multiplies the scale by.
    WS_HOST_DEVICE float largestCode() const {
        return type == LinearType::Int4 ? 8 : type == LinearType::Int8 ? 128 : type == LinearType::Fp8 ? largestFp8 : 1;
    }

    WS_HOST_DEVICE float scaleFor(float maximum) const {
        const bool isLopsided = type == LinearType::Int4 || type == LinearType::Int8;
        const float scale = rounded(maximum / (isLopsided ? largestCode() - 0.5F : largestCode()));
        // compressed-tensors puts the type's epsilon in place of zero, since its kernels may divide by a scale.
        const float epsilon = precision == WsFloat32 ? 0x1p-23F : precision == WsFloat16 ? 0x1p-10F : 0x1p-7F;
        return scale == 0 && type != LinearType::LlmInt8 ? epsilon : scale;
    }

    /// Whether every code of such a group decodes to a finite number.
    WS_HOST_DEVICE bool holds(float maximum) const {
        return (bitsOfFloat(rounded(scaleFor(maximum) * largestCode())) & floatMagnitudeMask) < floatInfinityBits;
    }
};

/// The spacing of floats with `fractionBits` around `value`.
WS_HOST_DEVICE inline float spacingAt(float value, int fractionBits, float smallestNormal) {
    const float power = floatFromBits(bitsOfFloat(value) & floatInfinityBits);
    return fmaxf(power, smallestNormal) / static_cast<float>(1 << fractionBits);
}

WS_HOST_DEVICE inline uint32_t fp8Code(float value) {
    const float magnitude = fminf(fabsf(value), largestFp8);
    const float spacing = spacingAt(magnitude, 3, smallestNormalFp8);
    const uint32_t doublings = (bitsOfFloat(spacing) - bitsOfFloat(smallestNormalFp8 / 8)) >> 23;
    return (bitsOfFloat(value) >> 24 & 0x80) | (8 * doublings + static_cast<uint32_t>(rintf(magnitude / spacing)));
}

WS_HOST_DEVICE inline float fp8Value(uint32_t code) {
    const uint32_t magnitude = code & 0x7F;
    const uint32_t bits = magnitude == 0x7F ? 0x7FC00000
                          : magnitude < 8   ? bitsOfFloat(static_cast<float>(magnitude) * (smallestNormalFp8 / 8))
                                            : (magnitude << 20) + ((127U - 7) << 23);
    return floatFromBits(bits | (code & 0x80) << 24);
}

/// PyTorch divides a number by a tensor in these two steps.
WS_HOST_DEVICE inline float llmInt8Factor(float scale) {
    return scale == 0 ? 0 : 1.0F / scale * 127;
}

/// `value` is finite. `scale` is positive, or for LlmInt8 the group's largest magnitude as a finite float16.
WS_HOST_DEVICE inline uint32_t linearCode(LinearType type, float value, float scale) {
    if (type == LinearType::Fp8) {
        return fp8Code(value / scale);
    }
    if (type == LinearType::LlmInt8) {
        // bitsandbytes casts a weight to float16 first.
        const float spacing = spacingAt(value, 10, 0x1p-14F);
        const float half = rintf(value / spacing) * spacing;
        return static_cast<uint32_t>(static_cast<int>(rintf(half * llmInt8Factor(scale)))) & 0xFF;
    }
    const float shift = type == LinearType::Int4 ? 8 : 128;
    return static_cast<uint32_t>(rintf(fminf(fmaxf(value / scale, -shift), shift - 1)) + shift);
}

WS_HOST_DEVICE inline float linearValue(LinearType type, uint32_t code, float scale) {
    if (type == LinearType::Fp8) {
        return fp8Value(code) * scale;
    }
    if (type == LinearType::LlmInt8) {
        return static_cast<float>(static_cast<int>(code ^ 0x80) - 128) * scale * llmInt8Step;
    }
    return static_cast<float>(static_cast<int>(code) - (type == LinearType::Int4 ? 8 : 128)) * scale;
}

WS_HOST_DEVICE inline float scaleAt(const LinearGroups& groups, int64_t index) {
    return groups.scales[(groups.skipped + index) / groups.groupSize];
}

WS_HOST_DEVICE inline uint8_t linearByte(const LinearGroups& groups, const FloatValues& values, int64_t byte) {
    if (groups.type != LinearType::Int4) {
        return static_cast<uint8_t>(linearCode(groups.type, valueAt(values, byte), scaleAt(groups, byte)));
    }
    const float scale = scaleAt(groups, 2 * byte);
    return static_cast<uint8_t>(linearCode(groups.type, valueAt(values, 2 * byte), scale) |
                                linearCode(groups.type, valueAt(values, 2 * byte + 1), scale) << 4);
}

WS_HOST_DEVICE inline float linearElement(const LinearGroups& groups, const uint8_t* codes, int64_t index) {
    const uint32_t code = groups.type == LinearType::Int4 ? codes[index / 2] >> (index % 2 * 4) & 0xF : codes[index];
    return linearValue(groups.type, code, scaleAt(groups, index));
}

} // namespace ws
