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

inline void encodeFp4Reference(const Nf4Chunk& chunk, int64_t firstBlock = 0) {
    encodeNf4Reference<fp4Code>(chunk, firstBlock);
}

} // namespace ws
