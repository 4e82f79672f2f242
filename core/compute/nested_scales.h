#pragma once

// bitsandbytes' double quantization. The mean of a tensor's scales is taken off them, and each block of 256 is then
// scaled by its largest magnitude and rounded to the nearest of 256 levels. This is the scalar reference.

#include "compute/nf4.h"

namespace ws {

constexpr int nestedLevelCount = 256;
constexpr int64_t nestedBlockSize = 256;

/// bitsandbytes' "dynamic" levels, in ascending order.
const float* nestedLevels();

/// What turns a block's codes back into scales.
struct NestedBlock {
    const float* levels;
    float absmax;
    float offset;
};

WS_HOST_DEVICE inline float nestedAbsmax(const float* scales, int64_t count, float offset) {
    float largest = 0;
    for (int64_t index = 0; index < count; ++index) {
        const float magnitude = floatFromBits(bitsOfFloat(scales[index] - offset) & floatMagnitudeMask);
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

WS_HOST_DEVICE inline uint8_t nestedCode(const NestedBlock& block, float scale) {
    const float scaled = (scale - block.offset) * (1.0F / nf4Divisor(block.absmax));
    int code = 0;
    for (int step = nestedLevelCount / 2; step > 0; step /= 2) {
        code += scaled > (block.levels[code + step - 1] + block.levels[code + step]) / 2 ? step : 0;
    }
    return static_cast<uint8_t>(code);
}

WS_HOST_DEVICE inline float nestedScale(const NestedBlock& block, uint8_t code) {
    return block.levels[code] * block.absmax + block.offset;
}

} // namespace ws
