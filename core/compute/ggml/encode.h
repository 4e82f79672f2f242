#pragma once

// Encoding one block: the reference for the kernels, which share the parts that store scales.

#include "compute/ggml/search.h"

namespace ws::ggml {

/// No type can hold a magnitude this large, and below it no sum of a search overflows.
constexpr float magnitudeLimit = 0x1p30F;

/// How the types without a search round: code = trunc((value - origin) × inverse + bias), where Q8_0 gives the bias
/// the value's sign.
struct Rounding {
    float origin;
    float inverse;
    float bias;
};

/// Sets the scale of a block without a search. A grid through zero needs only the block's peak, as `extent.most`.
template <typename Block>
WS_HOST_DEVICE bool setScale(Block& block, Extent extent, Rounding& rounding) {
    bool fits = true;
    float step = 0;
    if constexpr (Block::levels == Levels::FromFloor) {
        step = (extent.most - extent.least) / Block::topCode;
        rounding = {extent.least, 0, 0.5F};
        fits = block.minimum.set(extent.least);
    } else if constexpr (Block::levels == Levels::Signed) {
        step = fabsf(extent.most) / 127;
        rounding = {0, 0, 0x1.fffffep-2F}; // With 0.5 itself, the sum would carry the float below it up to 1.
    } else {
        step = extent.most / -Block::centre;
        rounding = {0, 0, Block::centre + 0.5F};
    }
    if (fabsf(step) > 0x1p-128F) {
        rounding.inverse = 1 / step;
    } else if (step != 0) {
        // The inverse overflows, and llama.cpp then writes code 0. As a half, the step is zero.
        rounding.bias = 0;
    }
    return block.scale.set(step) && fits;
}

/// `nearestWithin` for a value that is not NaN, in a form that compiles without branches.
WS_HOST_DEVICE inline int nearestFactor(float value, int lowest, int highest) {
    const auto zero = static_cast<int32_t>(bitsOfFloat(noFraction));
    const auto rounded = static_cast<int32_t>(bitsOfFloat(value + noFraction));
    const int32_t raised = rounded > zero + lowest ? rounded : zero + lowest;
    return (raised < zero + highest ? raised : zero + highest) - zero;
}

/// Stores `numbers`, which are not below zero, as factors of a scale.
template <typename Block>
WS_HOST_DEVICE bool factorUnsigned(const float* numbers, Half& scale, uint8_t* factors) {
    constexpr int top = (1 << Block::factorBits) - 1;
    float most = 0;
    for (int group = 0; group < Block::groups; ++group) {
        most = numbers[group] > most ? numbers[group] : most;
    }
    const float inverse = most > negligible ? top / most : 0;
    for (int group = 0; group < Block::groups; ++group) {
        factors[group] = static_cast<uint8_t>(nearestFactor(inverse * numbers[group], 0, top));
    }
    return scale.set(most / top);
}

/// Stores what the search found for each group, as nearly as the block can. False if a half overflows.
template <typename Block>
WS_HOST_DEVICE bool setGrids(Block& block, const float* steps, const float* origins) {
    if constexpr (Block::groups == 1) {
        return block.scale.set(steps[0]);
    } else if constexpr (Block::levels == Levels::FromFloor) {
        float depths[Block::groups];
        for (int group = 0; group < Block::groups; ++group) {
            depths[group] = -origins[group];
        }
        uint8_t factors[2 * Block::groups];
        const bool stepsFit = factorUnsigned<Block>(steps, block.scale, factors);
        const bool depthsFit = factorUnsigned<Block>(depths, block.depthScale, factors + Block::groups);
        block.setFactors(factors);
        return stepsFit && depthsFit;
    } else {
        // The largest step takes the lowest factor, whose negation does not fit.
        constexpr int reach = 1 << (Block::factorBits - 1);
        const float peak = peakOf(steps, Block::groups);
        const float inverse = fabsf(peak) > negligible ? -reach / peak : 0;
        uint8_t factors[Block::groups];
        for (int group = 0; group < Block::groups; ++group) {
            factors[group] = static_cast<uint8_t>(nearestFactor(inverse * steps[group], -reach, reach - 1) + reach);
        }
        block.setFactors(factors);
        return block.scale.set(Block::levels == Levels::Table || inverse == 0 ? peak / -reach : 1 / inverse);
    }
}

/// What a value's distance from the origin is divided by. Without a step, every value goes to the level nearest zero.
WS_HOST_DEVICE inline float divisorOf(Grid grid) {
    return grid.step != 0 ? grid.step : floatFromBits(floatInfinityBits);
}

template <typename Block>
WS_HOST_DEVICE bool roundToCodes(const float* values, Block& block, uint8_t* codes) {
    const Extent extent = Block::levels == Levels::FromFloor ? extentOf(values, Block::elements)
                                                             : Extent{0, peakOf(values, Block::elements)};
    Rounding rounding{};
    const bool fits = setScale(block, extent, rounding);
    for (int index = 0; index < Block::elements; ++index) {
        const float scaled = (values[index] - rounding.origin) * rounding.inverse;
        const float bias = Block::levels == Levels::Signed ? copysignf(rounding.bias, scaled) : rounding.bias;
        const int code = static_cast<int>(scaled + bias);
        codes[index] = static_cast<uint8_t>(code < Block::topCode ? code : Block::topCode);
    }
    return fits;
}

template <typename Block, typename Search>
WS_HOST_DEVICE bool searchForCodes(const float* values, Block& block, uint8_t* codes, const Search& search) {
    float steps[Block::groups];
    float origins[Block::groups];
    for (int group = 0; group < Block::groups; ++group) {
        const Grid grid = search(group);
        steps[group] = grid.step;
        origins[group] = grid.origin;
    }
    const bool fits = setGrids(block, steps, origins);
    for (int group = 0; group < Block::groups; ++group) {
        const Grid grid = block.grid(group);
        for (int index = group * Block::group; index < (group + 1) * Block::group; ++index) {
            const float scaled = (values[index] - grid.origin) / divisorOf(grid);
            codes[index] = static_cast<uint8_t>(Block::levels == Levels::Table
                                                    ? nearestTableCode(scaled)
                                                    : static_cast<int>(nearestLevel<Block>(scaled)) + Block::centre);
        }
    }
    return fits;
}

/// False if a value is not finite or is too large for the type. The block then means nothing. `search(group)` gives
/// `searchGrid` of that group, which a GPU has found in an earlier pass.
template <typename Block, typename Search>
WS_HOST_DEVICE bool encodeBlock(const float* values, Block& block, const Search& search) {
    for (int index = 0; index < Block::elements; ++index) {
        if ((bitsOfFloat(values[index]) & floatMagnitudeMask) >= bitsOfFloat(magnitudeLimit)) {
            return false;
        }
    }
    uint8_t codes[Block::elements];
    bool fits = false;
    if constexpr (Block::isSearched) {
        fits = searchForCodes(values, block, codes, search);
    } else {
        fits = roundToCodes(values, block, codes);
    }
    block.low.set(codes);
    if constexpr (Block::hasHighBits) {
        block.high.set(codes, decltype(block.low)::bits);
    }
    return fits;
}

template <typename Block>
bool encodeBlocks(const float* values, int64_t count, Block* blocks) {
    bool fits = true;
    for (int64_t index = 0; fits && index < count; ++index) {
        const float* own = values + index * Block::elements;
        // Generic, so that it is compiled only for the types that search.
        fits = encodeBlock(own, blocks[index],
                           [own](auto group) { return searchGrid<Block>(&own[group * Block::group]); });
    }
    return fits;
}

} // namespace ws::ggml
