#pragma once

#include "tensor/quantized.h"

#include <optional>
#include <span>

namespace ws {

struct Rounded;
struct RoundingScheme;

struct GgmlEncoder {
    /// False if a value is not finite or is too large for the type. `out` then means nothing.
    using Encode = bool (*)(const float* values, int64_t blocks, uint8_t* out);

    int64_t group; ///< How many consecutive values have the same levels
    Encode encode; ///< Without importance
    /// Every value that the scales of a block allow one of its elements.
    std::vector<float> (*levels)(const uint8_t* block, int64_t element);
    /// Scalar code, which the kernels and a GPU must equal bit for bit. Null for the types that index a codebook, which
    /// only the CPU encodes.
    Encode encodeReference;
    BlockDecoder decodeReference;
    RoundingScheme (*scheme)();
    /// Stores all blocks of what a search found. False if a scale is too large for the type.
    bool (*pack)(const Rounded& rounded, uint8_t* out);
};

/// One row of the table of ggml's tensor types.
struct GgmlType {
    uint32_t id;
    std::string_view name;
    std::optional<DType> plain; ///< Where it is an ordinary element type
    /// `decode` is null for the plain types.
    BlockCodec codec;
    /// Decodes big-endian blocks. Null for the types that llama.cpp cannot convert to that order, since nothing
    /// then settles which of their bytes are swapped.
    BlockDecoder decodeBigEndian = nullptr;
    const GgmlEncoder* encoder = nullptr; ///< Null for the plain types, and those that are only read
};

/// As `GgmlEncoder::encode`, but an error counts by its value's `importance`, which is finite and not below zero. Where
/// that is null, all are equally important.
bool encodeByImportance(const GgmlType& type, const float* values, const float* importance, int64_t blocks,
                        uint8_t* out);

std::span<const GgmlType> ggmlTypes();
/// Null for an id that is not in the table.
const GgmlType* findGgmlType(uint32_t id);
/// By its name in lower case, such as "q4_k". Null for any other, and the plain types have none.
const GgmlType* findGgmlType(std::string_view name);

} // namespace ws
