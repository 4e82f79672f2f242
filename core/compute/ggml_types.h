#pragma once

#include "tensor/quantized.h"

#include <optional>

namespace ws {

/// One row of the table of ggml's tensor types.
struct GgmlType {
    uint32_t id;
    std::string_view name;
    std::optional<DType> plain; ///< Where it is an ordinary element type
    /// `decode` is null for the types that index a codebook, which are sized but not decoded.
    BlockCodec codec;
    /// Decodes a big-endian block. Null for the types that llama.cpp cannot convert to that order, since nothing
    /// then settles which of their bytes are swapped.
    void (*decodeBigEndian)(const uint8_t* block, float* out) = nullptr;
};

/// Null for an id that is not in the table.
const GgmlType* findGgmlType(uint32_t id);

} // namespace ws
