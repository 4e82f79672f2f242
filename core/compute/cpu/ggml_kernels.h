#pragma once

// Highway kernels for the block types of compute/ggml/blocks.h, which `id` chooses among.

#include <cstdint>

namespace ws::cpu {

/// For the types whose scales follow from a block's extremes. False as for `ggml::encodeBlock`.
bool roundGgmlBlocks(uint32_t id, const float* values, int64_t blocks, uint8_t* out);
/// For the types whose scales are searched for.
bool searchGgmlBlocks(uint32_t id, const float* values, int64_t blocks, uint8_t* out);

void decodeGgmlBlocks(uint32_t id, const uint8_t* bytes, int64_t blocks, float* out);

} // namespace ws::cpu
