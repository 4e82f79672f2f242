#pragma once

// Between ggml's blocks and the searches of compute/rounding.h: each type's scheme, and storing what was found.

#include "compute/codebook_blocks.h"
#include "compute/ggml/encode.h"
#include "compute/rounding.h"

#include <array>
#include <cmath>

namespace ws::ggml {

template <typename Block>
concept IndexesCodebook = requires { Block::codebook(); };

/// The whole part of the factor that makes `step` of `scale`, counted from `lowest`.
inline uint8_t factorCode(float step, float scale, float lowest) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): the value is whole but for its last digits, and not negative.
    return static_cast<uint8_t>((scale != 0 ? step / scale : std::max(lowest, 0.0F)) - lowest + 0.5F);
}

// Types with a code for each value

template <typename Block>
RoundingScheme schemeOf() {
    RoundingScheme scheme;
    scheme.group = Block::group;
    scheme.groupsInBlock = Block::groups;
    scheme.hasOrigin = Block::levels == Levels::FromFloor;
    scheme.hasSignedSteps = !scheme.hasOrigin && Block::levels != Levels::Signed;
    // llama.cpp's products take the magnitudes of Q8_0's codes in a byte, which -128 would overflow.
    scheme.lowest = Block::levels == Levels::Signed ? -127 : valueOfCode<Block>({1, 0}, 0);
    scheme.highest = Block::levels == Levels::Signed ? 127 : valueOfCode<Block>({1, 0}, Block::topCode);
    if constexpr (Block::levels == Levels::Table) {
        scheme.levels = RoundingScheme::Levels::Table;
        for (int code = 0; code <= Block::topCode; ++code) {
            scheme.table.push_back(static_cast<float>(tableLevel(code)));
        }
    }
    if constexpr (Block::groups > 1) {
        scheme.lowestFactor = scheme.hasOrigin ? 0 : -(1 << (Block::factorBits - 1));
        scheme.highestFactor = scheme.lowestFactor + ((1 << Block::factorBits) - 1);
    }
    return scheme;
}

template <typename Block>
bool packScales(const Rounded& rounded, size_t index, Block& block) {
    if constexpr (Block::groups == 1) {
        if constexpr (Block::levels == Levels::FromFloor) {
            return block.scale.set(rounded.steps[index]) && block.minimum.set(rounded.origins[index]);
        }
        return block.scale.set(rounded.steps[index]);
    } else {
        constexpr float lowest = Block::levels == Levels::FromFloor ? 0 : -(1 << (Block::factorBits - 1));
        constexpr size_t groups = Block::groups;
        std::array<uint8_t, 2 * groups> factors{};
        for (size_t group = 0; group < groups; ++group) {
            factors[group] = factorCode(rounded.steps[index * groups + group], rounded.scales[index], lowest);
            factors[groups + group] =
                factorCode(-rounded.origins[index * groups + group], rounded.originScales[index], 0);
        }
        block.setFactors(factors.data());
        if constexpr (Block::levels == Levels::FromFloor) {
            return block.scale.set(rounded.scales[index]) && block.depthScale.set(rounded.originScales[index]);
        }
        return block.scale.set(rounded.scales[index]);
    }
}

/// False if a scale overflows.
template <typename Block>
bool packBlock(const Rounded& rounded, size_t index, Block& block) {
    static constexpr auto tableCodes = [] {
        std::array<uint8_t, 256> codes{};
        for (uint8_t code = 0; code < 16; ++code) {
            codes[static_cast<uint8_t>(tableLevel(code))] = code;
        }
        return codes;
    }();
    const float* levels = rounded.levels.data() + index * Block::elements;
    std::array<uint8_t, Block::elements> codes;
    for (size_t element = 0; element < codes.size(); ++element) {
        const auto code = static_cast<uint8_t>(static_cast<int>(levels[element]) + Block::centre);
        codes[element] = Block::levels == Levels::Table ? tableCodes[code] : code;
    }
    block.low.set(codes.data());
    if constexpr (Block::hasHighBits) {
        block.high.set(codes.data(), decltype(block.low)::bits);
    }
    return packScales(rounded, index, block);
}

template <typename Block>
std::vector<float> levelsAt(const Block& block, int element) {
    std::vector<float> levels;
    for (int code = 0; code <= Block::topCode; ++code) {
        levels.push_back(valueOfCode<Block>(block.grid(element / Block::group), code));
    }
    return levels;
}

// Types that index a codebook

template <IndexesCodebook Block>
RoundingScheme codebookSchemeOf() {
    RoundingScheme scheme;
    scheme.levels = RoundingScheme::Levels::Codebook;
    scheme.codebook = &Block::codebook();
    scheme.highest = scheme.codebook->levels().back();
    scheme.lowest = -scheme.highest;
    scheme.group = Block::group;
    scheme.groupsInBlock = Block::elements / Block::group;
    scheme.lowestFactor = 0.5F;
    scheme.highestFactor = (1 << Block::factorBits) - 0.5F;
    return scheme;
}

inline CodedUnit codedUnitOf(const Codebook& book, const float* levels) {
    CodedUnit unit{{book.indexOf(levels), book.length() == 4 ? book.indexOf(levels + 4) : 0}, 0};
    if (!book.hasSigns()) {
        unit.negatives = levels[0] < *book.entry(unit.entries[0]) ? 1 : 0;
        return unit;
    }
    for (int place = 0; place < Codebook::unit; ++place) {
        unit.negatives |= static_cast<int>(std::signbit(levels[place])) << place;
    }
    return unit;
}

template <IndexesCodebook Block>
bool packBlock(const Rounded& rounded, size_t index, Block& block) {
    constexpr int groups = Block::elements / Block::group;
    block = {};
    const float* levels = rounded.levels.data() + index * Block::elements;
    for (int unit = 0; unit < Block::elements / Codebook::unit; ++unit, levels += Codebook::unit) {
        block.setUnit(unit, codedUnitOf(Block::codebook(), levels));
    }
    const float* steps = rounded.steps.data() + index * groups;
    for (int group = 0; group < groups; ++group) {
        block.setFactor(group, factorCode(steps[group], rounded.scales[index], 0.5F));
    }
    Half scale{};
    const bool fits = scale.set(rounded.scales[index]);
    block.setScale(scale);
    return fits;
}

template <IndexesCodebook Block>
float stepAt(const Block& block, int element) {
    return block.scale().value() * (static_cast<float>(block.factor(element / Block::group)) + 0.5F);
}

/// Four values at a time, which every processor has vectors for.
inline void decodeUnit(const Codebook& book, const CodedUnit& unit, float step, float* __restrict out) {
    static constexpr auto signs = [] {
        std::array<std::array<float, 4>, 16> table{};
        for (size_t bit = 0; bit < 64; ++bit) {
            table[bit / 4][bit % 4] = (bit / 4 >> bit % 4 & 1) != 0 ? -1 : 1;
        }
        return table;
    }();
    const float shift = book.hasSigns() ? 0 : unit.negatives != 0 ? -Codebook::shift : Codebook::shift;
    const float* levels = book.entry(unit.entries[0]);
    for (int half = 0, negatives = book.hasSigns() ? unit.negatives : 0; half < 2; ++half, negatives >>= 4, out += 4) {
        for (size_t place = 0; place < 4; ++place) {
            out[place] = step * (levels[place] + shift) * signs[static_cast<size_t>(negatives & 15)][place];
        }
        levels = book.length() == 4 ? book.entry(unit.entries[1]) : levels + 4;
    }
}

template <IndexesCodebook Block>
void decodeBlock(const Block& block, float* out) {
    const Codebook& book = Block::codebook();
    for (int first = 0; first < Block::elements; first += Block::group) {
        const float step = stepAt(block, first);
        for (int element = first; element < first + Block::group; element += Codebook::unit) {
            decodeUnit(book, block.unit(element / Codebook::unit), step, out + element);
        }
    }
}

template <IndexesCodebook Block>
std::vector<float> levelsAt(const Block& block, int element) {
    const Codebook& book = Block::codebook();
    const float step = stepAt(block, element);
    const float shift = block.unit(element / Codebook::unit).negatives != 0 ? -Codebook::shift : Codebook::shift;
    std::vector<float> levels;
    for (const float level : book.levels()) {
        if (book.hasSigns()) {
            levels.insert(levels.end(), {step * level, -step * level});
        } else {
            levels.push_back(step * (level + shift));
        }
    }
    return levels;
}

} // namespace ws::ggml
