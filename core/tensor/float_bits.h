#pragma once

// Conversions between float and the 16-bit types, shared by host code and CUDA kernels.

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define WS_HOST_DEVICE __host__ __device__
#else
#define WS_HOST_DEVICE
#endif

namespace ws {

constexpr uint32_t floatMagnitudeMask = 0x7FFFFFFF;
constexpr uint32_t floatInfinityBits = 0x7F800000;

WS_HOST_DEVICE inline float floatFromBits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

WS_HOST_DEVICE inline uint32_t bitsOfFloat(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

WS_HOST_DEVICE inline float bfloat16ToFloat(uint16_t bits) {
    return floatFromBits(uint32_t{bits} << 16);
}

WS_HOST_DEVICE inline float float16ToFloat(uint16_t bits) {
    const uint32_t sign = (bits & 0x8000U) << 16;
    const uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude < 0x0400) {
        return floatFromBits(sign | bitsOfFloat(static_cast<float>(magnitude) * 0x1p-24F));
    }
    const uint32_t exponentShift = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
    return floatFromBits(sign | ((magnitude << 13) + (exponentShift << 23)));
}

/// Rounds to nearest, ties to even.
WS_HOST_DEVICE inline uint16_t floatToBfloat16(float value) {
    const uint32_t bits = bitsOfFloat(value);
    if ((bits & floatMagnitudeMask) > floatInfinityBits) {
        return 0x7FC0;
    }
    return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/// Rounds to nearest, ties to even.
WS_HOST_DEVICE inline uint16_t floatToFloat16(float value) {
    const uint32_t sign = bitsOfFloat(value) >> 16 & 0x8000;
    const uint32_t magnitude = bitsOfFloat(value) & floatMagnitudeMask;
    uint32_t rounded = 0;
    if (magnitude >= bitsOfFloat(65520.0F)) {
        rounded = magnitude > floatInfinityBits ? 0x7E00 : 0x7C00;
    } else if (magnitude < bitsOfFloat(0x1p-14F)) {
        // Floats near 0.5 are 2^-24 apart, as float16's subnormals are, so the addition does the rounding.
        rounded = bitsOfFloat(floatFromBits(magnitude) + 0.5F) - bitsOfFloat(0.5F);
    } else {
        rounded = (magnitude - ((127U - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    }
    return static_cast<uint16_t>(sign | rounded);
}

} // namespace ws
