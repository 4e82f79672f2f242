#pragma once

// The block types that are written as well as read, laid out as files hold them. A code has its lowest bits in `low`
// and any others in `high`. `grid` multiplies in ggml's order, so that the floats are the same.

#include "compute/ggml/fields.h"

namespace ws::ggml {

/// What a code stands for.
enum class Levels : uint8_t {
    Signed,    ///< Itself, as a signed byte
    Centred,   ///< Itself, less half the number of codes
    FromFloor, ///< Itself, counted from an origin that the group stores
    Table,     ///< `tableLevel`
};

template <uint32_t Id, int Elements, int Group, int Bits, Levels Kind>
struct Format {
    static constexpr uint32_t id = Id;
    static constexpr int elements = Elements;
    static constexpr int group = Group; ///< How many values share a grid
    static constexpr int groups = Elements / Group;
    static constexpr int bits = Bits;
    static constexpr Levels levels = Kind;
    static constexpr int topCode = (1 << Bits) - 1;
    static constexpr int centre = Kind == Levels::Centred ? 1 << (Bits - 1) : 0;
    static constexpr bool hasHighBits = 8 % Bits != 0;
    /// Whether its scales are searched for, or follow from a block's extremes.
    static constexpr bool isSearched = groups > 1 || Kind == Levels::Table;
};

struct Q40 : Format<2, 32, 32, 4, Levels::Centred> {
    Half scale;
    Plane<4, 16, 32> low;

    WS_HOST_DEVICE Grid grid(int /*index*/) const { return {scale.value(), 0}; }
};

struct Q41 : Format<3, 32, 32, 4, Levels::FromFloor> {
    Half scale;
    Half minimum;
    Plane<4, 16, 32> low;

    WS_HOST_DEVICE Grid grid(int /*index*/) const { return {scale.value(), minimum.value()}; }
};

struct Q50 : Format<6, 32, 32, 5, Levels::Centred> {
    Half scale;
    Plane<1, 1, 32> high;
    Plane<4, 16, 32> low;

    WS_HOST_DEVICE Grid grid(int /*index*/) const { return {scale.value(), 0}; }
};

struct Q51 : Format<7, 32, 32, 5, Levels::FromFloor> {
    Half scale;
    Half minimum;
    Plane<1, 1, 32> high;
    Plane<4, 16, 32> low;

    WS_HOST_DEVICE Grid grid(int /*index*/) const { return {scale.value(), minimum.value()}; }
};

struct Q80 : Format<8, 32, 32, 8, Levels::Signed> {
    Half scale;
    Plane<8, 32, 32> low;

    WS_HOST_DEVICE Grid grid(int /*index*/) const { return {scale.value(), 0}; }
};

struct Iq4Nl : Format<20, 32, 32, 4, Levels::Table> {
    Half scale;
    Plane<4, 16, 32> low;

    WS_HOST_DEVICE Grid grid(int /*index*/) const { return {scale.value(), 0}; }
};

// In the types of 256 values, a group's step is an integer factor of `factorBits` bits times the block's scale, and
// its origin likewise lies a multiple of `depthScale` below zero. `setFactors` takes the steps' factors and then any
// for the origins, or where factors have a sign, each plus half their number.

struct Q2K : Format<10, 256, 16, 2, Levels::FromFloor> {
    static constexpr int factorBits = 4;
    Plane<4, 16, 32> factors;
    Plane<2, 32, 256> low;
    Half scale;
    Half depthScale;

    WS_HOST_DEVICE Grid grid(int index) const {
        return {scale.value() * static_cast<float>(factors[index]),
                -(depthScale.value() * static_cast<float>(factors[groups + index]))};
    }
    WS_HOST_DEVICE void setFactors(const uint8_t* codes) { factors.set(codes); }
};

struct Q3K : Format<11, 256, 16, 3, Levels::Centred> {
    static constexpr int factorBits = 6;
    Plane<1, 32, 256> high;
    Plane<2, 32, 256> low;
    Plane<4, 8, 16> factorsLow;
    Plane<2, 4, 16> factorsHigh;
    Half scale;

    WS_HOST_DEVICE Grid grid(int index) const {
        return {scale.value() * static_cast<float>((factorsLow[index] | factorsHigh[index] << 4) - 32), 0};
    }
    WS_HOST_DEVICE void setFactors(const uint8_t* codes) {
        factorsLow.set(codes);
        factorsHigh.set(codes, 4);
    }
};

/// The start of a Q4_K or Q5_K block, with eight factors of each kind. The first four of each have a byte, whose top
/// bits belong to the last four; the rest of those share the final four bytes.
struct SixBitFactors {
    static constexpr int factorBits = 6;
    Half scale;
    Half depthScale;
    uint8_t packed[12];

    WS_HOST_DEVICE float factor(int index, int kind) const {
        return static_cast<float>(index < 4
                                      ? packed[4 * kind + index] & 63
                                      : (packed[index + 4] >> 4 * kind & 15) | packed[4 * kind + index - 4] >> 6 << 4);
    }
    WS_HOST_DEVICE Grid grid(int index) const {
        return {scale.value() * factor(index, 0), -(depthScale.value() * factor(index, 1))};
    }
    WS_HOST_DEVICE void setFactors(const uint8_t* codes) {
        for (int index = 0; index < 4; ++index) {
            packed[index] = static_cast<uint8_t>(codes[index] | codes[index + 4] >> 4 << 6);
            packed[index + 4] = static_cast<uint8_t>(codes[index + 8] | codes[index + 12] >> 4 << 6);
            packed[index + 8] = static_cast<uint8_t>((codes[index + 4] & 15) | codes[index + 12] << 4);
        }
    }
};

struct Q4K : Format<12, 256, 32, 4, Levels::FromFloor>, SixBitFactors {
    Plane<4, 32, 256> low;
};

struct Q5K : Format<13, 256, 32, 5, Levels::FromFloor>, SixBitFactors {
    Plane<1, 32, 256> high;
    Plane<4, 32, 256> low;
};

struct Q6K : Format<14, 256, 16, 6, Levels::Centred> {
    static constexpr int factorBits = 8;
    Plane<4, 64, 256> low;
    Plane<2, 32, 256> high;
    int8_t factors[16];
    Half scale;

    WS_HOST_DEVICE Grid grid(int index) const { return {scale.value() * static_cast<float>(factors[index]), 0}; }
    WS_HOST_DEVICE void setFactors(const uint8_t* codes) {
        for (int index = 0; index < groups; ++index) {
            factors[index] = static_cast<int8_t>(codes[index] - 128);
        }
    }
};

struct Iq4Xs : Format<23, 256, 32, 4, Levels::Table> {
    static constexpr int factorBits = 6;
    Half scale;
    Plane<2, 1, 8> factorsHigh;
    Plane<4, 1, 8> factorsLow;
    Plane<4, 16, 256> low;

    WS_HOST_DEVICE Grid grid(int index) const {
        return {scale.value() * static_cast<float>((factorsLow[index] | factorsHigh[index] << 4) - 32), 0};
    }
    WS_HOST_DEVICE void setFactors(const uint8_t* codes) {
        factorsLow.set(codes);
        factorsHigh.set(codes, 4);
    }
};

template <typename Block>
WS_HOST_DEVICE float valueOfCode(Grid grid, int code) {
    if constexpr (Block::levels == Levels::FromFloor) {
        return grid.step * static_cast<float>(code) + grid.origin;
    } else if constexpr (Block::levels == Levels::Table) {
        return grid.step * static_cast<float>(tableLevel(code));
    } else if constexpr (Block::levels == Levels::Signed) {
        return grid.step * static_cast<float>(static_cast<int8_t>(code));
    } else {
        return grid.step * static_cast<float>(code - Block::centre);
    }
}

template <typename Block>
WS_HOST_DEVICE int codeAt(const Block& block, int index) {
    int code = block.low[index];
    if constexpr (Block::hasHighBits) {
        code |= block.high[index] << decltype(block.low)::bits;
    }
    return code;
}

template <typename Block>
WS_HOST_DEVICE void decodeBlock(const Block& block, float* out) {
    for (int group = 0; group < Block::groups; ++group) {
        const Grid grid = block.grid(group);
        for (int index = group * Block::group; index < (group + 1) * Block::group; ++index) {
            out[index] = valueOfCode<Block>(grid, codeAt(block, index));
        }
    }
}

/// Calls `action` with a null pointer to the block type that has this id, if there is one.
template <typename Action>
void withBlockType(uint32_t id, const Action& action) {
    const auto tryEach = [&](auto... blocks) {
        ((decltype(blocks)::id == id ? action(static_cast<decltype(blocks)*>(nullptr)) : void()), ...);
    };
    tryEach(Q40{}, Q41{}, Q50{}, Q51{}, Q80{}, Q2K{}, Q3K{}, Q4K{}, Q5K{}, Q6K{}, Iq4Nl{}, Iq4Xs{});
}

} // namespace ws::ggml
