#pragma once

// Highway kernels for bitsandbytes' FP4 and double quantization.

#include "compute/fp4.h"
#include "compute/nested_scales.h"

namespace ws::cpu {

void encodeFp4(const Nf4Chunk& chunk);

/// Encodes one block of finite scales, and returns what decodes it.
NestedBlock encodeNestedScales(const float* scales, int64_t count, float offset, uint8_t* codes);
void decodeNestedScales(const NestedBlock& block, const uint8_t* codes, int64_t count, float* scales);

} // namespace ws::cpu
