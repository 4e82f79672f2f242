#pragma once

// The building blocks of packed schemes: codes of a few bits, scales that groups of them share, and blocks that
// hold both. Decoded values are float32, not rounded to any narrower type that a runtime may compute in.

#include "tensor/tensor.h"

#include <optional>

namespace ws {

/// Codes are packed into words of this many bits.
constexpr int64_t wordBits = 32;

/// The order of the codes within a 32-bit word.
enum class CodeOrder : uint8_t {
    LowestFirst,
    EvenThenOdd, ///< Eight codes, stored as 0, 2, 4, 6, 1, 3, 5, 7
};

/// Unsigned codes of up to 8 bits, from rows of bytes or 32-bit words that are each one stream of bits. A row of
/// `words` is long enough for `columns` codes.
TensorPtr unpackedCodes(TensorPtr words, int bits, int64_t columns, CodeOrder order = CodeOrder::LowestFirst);

/// Each of these unsigned bytes replaced by the float that `table` has at that position. It has one for every code.
TensorPtr lookedUpCodes(TensorPtr codes, TensorPtr table);
/// Codes of this width read as two's complement.
TensorPtr signedCodes(TensorPtr codes, int bits);

/// value = (code - commonZero - zero) × scale × factor + offset
struct Scaling {
    /// How many codes along each dimension share a scale.
    Shape group;
    /// Row-major, with one for each group.
    TensorPtr scales;
    TensorPtr zeros{}; ///< Laid out as `scales`. May be null.
    double commonZero = 0;
    float factor = 1;
    /// The group of each column, where the groups are not consecutive.
    TensorPtr groupOfColumn{};
    std::string badGroup{}; ///< The error for a column's group that does not exist
    TensorPtr offsets{};    ///< Laid out as `scales`. May be null.
    bool divides = false;   ///< By the scale

    /// For scales whose dimensions divide the first of the codes' evenly. Empty for any others.
    static std::optional<Scaling> evenly(const Shape& codes, const TensorPtr& scales);
};

/// `codes` has at least one dimension.
TensorPtr scaledTensor(TensorPtr codes, Scaling scaling);

using BlockDecoder = void (*)(const uint8_t* blocks, int64_t count, float* out);

/// A type that packs a fixed number of values into a fixed number of bytes.
struct BlockCodec {
    int64_t elements;
    int64_t bytes;
    BlockDecoder decode;
};

/// `bytes` holds the blocks of a tensor of `shape`, back to back. `type` tells codecs apart.
TensorPtr blockDecodedTensor(TensorPtr bytes, Shape shape, std::string_view type, const BlockCodec& codec);

/// The 16 values of the 4-bit float E2M1.
float e2m1(unsigned code);
/// Two E2M1 values to a byte, the first in the low half.
extern const BlockCodec float4Pairs;

} // namespace ws
