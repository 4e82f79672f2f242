#pragma once

// What ggml's blocks are made of. This folder is C++17 without containers, so that CUDA can compile it too.

#include "tensor/float_bits.h"

namespace ws::ggml {

struct Half {
    uint8_t bytes[2];

    WS_HOST_DEVICE float value() const { return float16ToFloat(static_cast<uint16_t>(bytes[0] | bytes[1] << 8)); }

    /// False if `number` is too large.
    WS_HOST_DEVICE bool set(float number) {
        const uint16_t bits = floatToFloat16(number);
        memcpy(bytes, &bits, sizeof bits);
        return (bits & 0x7C00) != 0x7C00;
    }
};

/// `Bits` bits of each of `Count` codes, distributed over `Stride` bytes: first to the lowest bits of each, then to the
/// next bits, and when those bytes are full, over the next `Stride`.
template <int Bits, int Stride, int Count>
struct Plane {
    static constexpr int bits = Bits;
    static constexpr int perByte = 8 / Bits;
    static constexpr int mask = (1 << Bits) - 1;

    uint8_t bytes[Count / perByte];

    WS_HOST_DEVICE int operator[](int index) const {
        return bytes[index / (Stride * perByte) * Stride + index % Stride] >> (index / Stride % perByte * Bits) & mask;
    }

    /// Takes the bits of every code from `lowestBit` up.
    WS_HOST_DEVICE void set(const uint8_t* codes, int lowestBit = 0) {
        for (int byte = 0; byte < Count / perByte; ++byte) {
            const int first = byte / Stride * Stride * perByte + byte % Stride;
            int packed = 0;
            for (int slot = 0; slot < perByte; ++slot) {
                packed |= (codes[first + slot * Stride] >> lowestBit & mask) << slot * Bits;
            }
            bytes[byte] = static_cast<uint8_t>(packed);
        }
    }
};

/// The values that a group can take: step × level + origin.
struct Grid {
    float step;
    float origin;
};

/// Eight of the IQ4 types' levels, a byte each. They lie closer together near zero.
WS_HOST_DEVICE constexpr uint64_t tableLevelsFrom(int first) {
    constexpr int8_t levels[]{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    uint64_t packed = 0;
    for (int index = 7; index >= 0; --index) {
        packed = packed << 8 | static_cast<uint8_t>(levels[first + index]);
    }
    return packed;
}

/// From two words, since a GPU would build an array in memory for every call.
WS_HOST_DEVICE constexpr int tableLevel(int code) {
    constexpr uint64_t low = tableLevelsFrom(0);
    constexpr uint64_t high = tableLevelsFrom(8);
    return static_cast<int8_t>((code < 8 ? low : high) >> (code & 7) * 8);
}

} // namespace ws::ggml
