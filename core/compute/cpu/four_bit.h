#pragma once

// Highway kernels for bitsandbytes' NF4, FP4 and double quantization.

#include "compute/fp4.h"
#include "compute/nested_scales.h"

namespace ws::cpu {

void encodeNf4(const Nf4Chunk& chunk);
void encodeFp4(const Nf4Chunk& chunk);
void decode4Bit(const Packed4Bit& packed, float* out);

/// Encodes one block of finite scales, and returns what decodes it.
NestedBlock encodeNestedScales(const float* scales, int64_t count, float offset, uint8_t* codes);
void decodeNestedScales(const NestedBlock& block, const uint8_t* codes, int64_t count, float* scales);

} // namespace ws::cpu
