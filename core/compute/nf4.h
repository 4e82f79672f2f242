#pragma once

// bitsandbytes' NF4, as its CPU path computes it. A block of values is scaled by its largest magnitude,
// and each value becomes the index of the nearest of 16 levels, two to a byte, the first in the high
// nibble. This is the scalar reference, and the CUDA kernels are these same functions.

#include "compute/float_values.h"

namespace ws {

constexpr int nf4LevelCount = 16;

struct Nf4Chunk {
    const void* values; ///< Aligned for their type
    WsValueType type;
    int64_t count;
    int64_t blockSize; ///< A multiple of 32
    uint8_t* codes;    ///< Receives half a byte a value, rounded up
    float* absmax;     ///< Receives one scale a block
};

WS_HOST_DEVICE constexpr float nf4Level(int code) {
    constexpr float levels[nf4LevelCount] = {
        -1.0F,
        -0.6961928009986877F,
        -0.5250730514526367F,
        -0.39491748809814453F,
        -0.28444138169288635F,
        -0.18477343022823334F,
        -0.09105003625154495F,
        0.0F,
        0.07958029955625534F,
        0.16093020141124725F,
        0.24611230194568634F,
        0.33791524171829224F,
        0.44070982933044434F,
        0.5626170039176941F,
        0.7229568362236023F,
        1.0F,
    };
    return levels[code];
}

/// The largest value that still gets `code`.
WS_HOST_DEVICE constexpr float nf4UpperBound(int code) {
    return (nf4Level(code) + nf4Level(code + 1)) / 2;
}

WS_HOST_DEVICE inline uint32_t nf4Code(float scaled) {
    uint32_t code = 0;
    for (int bound = 0; bound < nf4LevelCount - 1; ++bound) {
        code += scaled > nf4UpperBound(bound) ? 1 : 0;
    }
    return code;
}

/// Keeps an all-zero block from dividing by zero.
WS_HOST_DEVICE inline float nf4Divisor(float absmax) {
    constexpr float smallest = 1e-38F;
    return absmax < smallest ? smallest : absmax;
}

WS_HOST_DEVICE inline int64_t nf4BlockCount(const Nf4Chunk& chunk) {
    return (chunk.count + chunk.blockSize - 1) / chunk.blockSize;
}

WS_HOST_DEVICE inline int64_t nf4ByteCount(const Nf4Chunk& chunk) {
    return (chunk.count + 1) / 2;
}

WS_HOST_DEVICE inline FloatValues valuesOf(const Nf4Chunk& chunk) {
    return {chunk.values, chunk.type, chunk.count};
}

/// First pass: one block's scale.
WS_HOST_DEVICE inline void nf4ScaleBlock(const Nf4Chunk& chunk, int64_t block) {
    const int64_t first = block * chunk.blockSize;

    const bool whole = chunk.count - first >= chunk.blockSize;
    const int64_t end = whole ? first + chunk.blockSize : chunk.count;
    const float largest = largestMagnitude(valuesOf(chunk), first, end);
    chunk.absmax[block] = whole ? largest : nf4Divisor(largest);
}

/// Second pass: one byte of codes. FP4 differs only in `CodeOf`.
template <uint32_t (*CodeOf)(float) = nf4Code>
WS_HOST_DEVICE void nf4PackByte(const Nf4Chunk& chunk, int64_t byte) {

    const int64_t block = 2 * byte / chunk.blockSize;
    const bool whole = (block + 1) * chunk.blockSize <= chunk.count;
    const float divisor = nf4Divisor(chunk.absmax[block]);
    uint32_t packed = 0;
    for (int64_t index = 2 * byte; index < 2 * byte + 2; ++index) {
        const float value = index < chunk.count ? valueAt(valuesOf(chunk), index) : 0.0F;
        // bitsandbytes multiplies by the reciprocal, but divides in a last, short block. They round differently.
        packed = packed << 4 | CodeOf(whole ? value * (1.0F / divisor) : value / divisor);
    }
    chunk.codes[byte] = static_cast<uint8_t>(packed);
}

/// Encodes from `firstBlock` to the end.
template <uint32_t (*CodeOf)(float) = nf4Code>
void encodeNf4Reference(const Nf4Chunk& chunk, int64_t firstBlock = 0) {
    for (int64_t block = firstBlock; block < nf4BlockCount(chunk); ++block) {
        nf4ScaleBlock(chunk, block);
    }
    for (int64_t byte = firstBlock * chunk.blockSize / 2; byte < nf4ByteCount(chunk); ++byte) {
        nf4PackByte<CodeOf>(chunk, byte);
    }
}

/// Blocks of 4-bit codes with their 16 levels: NF4, or whatever table a file carries.
struct Packed4Bit {
    const uint8_t* codes;
    const float* absmax;
    const float* levels;
    int64_t count;
    int64_t blockSize;
};

WS_HOST_DEVICE inline int fourBitCodeAt(const uint8_t* codes, int64_t index) {
    return codes[index / 2] >> (index % 2 == 0 ? 4 : 0) & 0xF;
}

inline void decode4BitReference(const Packed4Bit& packed, float* out, int64_t first = 0) {
    for (int64_t index = first; index < packed.count; ++index) {
        out[index] = packed.levels[fourBitCodeAt(packed.codes, index)] * packed.absmax[index / packed.blockSize];
    }
}

} // namespace ws
