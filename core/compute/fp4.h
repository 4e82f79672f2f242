#pragma once

// bitsandbytes' FP4, as its CPU path computes it. Blocks, scales and bytes are NF4's, but the levels are those of a
// small float, so the codes are not in order of value. This is the scalar reference.

#include "compute/nf4.h"

namespace ws {

WS_HOST_DEVICE constexpr float fp4Level(int code) {
    constexpr float twelfths[nf4LevelCount] = {0, 0.0625, 8, 12, 4, 6, 2, 3, 0, -0.0625, -8, -12, -4, -6, -2, -3};
    return twelfths[code] / 12;
}

/// The code of the level with `rank` others below it. Of the two zeros, positive values get the second.
WS_HOST_DEVICE constexpr int fp4CodeOfRank(int rank) {
    constexpr int codes[nf4LevelCount] = {11, 10, 13, 12, 15, 14, 9, 0, 8, 1, 6, 7, 4, 5, 2, 3};
    return codes[rank];
}

/// The largest value that still gets `rank`.
WS_HOST_DEVICE constexpr float fp4UpperBound(int rank) {
    return (fp4Level(fp4CodeOfRank(rank)) + fp4Level(fp4CodeOfRank(rank + 1))) / 2;
}

WS_HOST_DEVICE inline uint32_t fp4Code(float scaled) {
    int rank = 0;
    for (int bound = 0; bound < nf4LevelCount - 1; ++bound) {
        rank += scaled > fp4UpperBound(bound) ? 1 : 0;
    }
    return static_cast<uint32_t>(fp4CodeOfRank(rank));
}

/// One byte of codes, once `nf4ScaleBlock` has given the scales.
WS_HOST_DEVICE inline void fp4PackByte(const WsNf4Chunk& chunk, int64_t byte) {
    const int64_t block = 2 * byte / chunk.blockSize;
    const bool whole = (block + 1) * chunk.blockSize <= chunk.count;
    const float divisor = nf4Divisor(chunk.absmax[block]);
    uint32_t packed = 0;
    for (int64_t index = 2 * byte; index < 2 * byte + 2; ++index) {
        const float value = index < chunk.count ? nf4Value(chunk, index) : 0.0F;
        packed = packed << 4 | fp4Code(whole ? value * (1.0F / divisor) : value / divisor);
    }
    chunk.codes[byte] = static_cast<uint8_t>(packed);
}

/// Encodes from `firstBlock` to the end.
inline void encodeFp4Reference(const WsNf4Chunk& chunk, int64_t firstBlock = 0) {
    for (int64_t block = firstBlock; block < nf4BlockCount(chunk); ++block) {
        nf4ScaleBlock(chunk, block);
    }
    for (int64_t byte = firstBlock * chunk.blockSize / 2; byte < nf4ByteCount(chunk); ++byte) {
        fp4PackByte(chunk, byte);
    }
}

} // namespace ws
