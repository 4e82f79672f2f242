#pragma once

// One description of every quantized type, for the searches that weigh errors by importance or feed them back. A value
// is `step × level + origin`, and a group of consecutive values shares a step and an origin.

#include "compute/codebooks.h"

#include <functional>

namespace ws {

struct FloatPrecision {
    int fractionBits;
    float smallestNormal;
};

constexpr FloatPrecision float16Precision{10, 0x1p-14F};
constexpr FloatPrecision bfloat16Precision{7, 0x1p-100F};
/// A little coarser than float32, which holds every such number.
constexpr FloatPrecision float32Precision{20, 0x1p-100F};

/// Longer groups have their steps fixed beforehand: trying one costs the square of the group's length.
constexpr int longestSearchedGroup = 128;

struct RoundingScheme {
    enum class Levels : uint8_t { Integers, Table, Fp8, Codebook };

    Levels levels = Levels::Integers;
    float lowest = 0; ///< Of the levels
    float highest = 0;
    std::vector<float> table{}; ///< Ascending
    const Codebook* codebook = nullptr;

    int64_t group = 0;
    bool hasOrigin = false;
    bool hasSignedSteps = false;
    FloatPrecision precision = float16Precision; ///< Of the steps and origins, or of the scales of blocks

    /// Where a block has several groups, a step is the block's scale times one of the factors from `lowestFactor` to
    /// `highestFactor`, which are 1 apart. An origin lies such a multiple of a second scale below zero.
    int64_t groupsInBlock = 1;
    float lowestFactor = 0;
    float highestFactor = 0;

    /// Where `precision` does not say which steps can be stored: the nearest that the group with this index can have.
    std::function<float(int64_t group, float step)> nearestStep{};
    /// Whether steps are not searched for, but are `fixedSteps`, one for each group. Such groups may cross rows.
    bool hasFixedSteps = false;
    std::vector<float> fixedSteps{};

    int64_t block() const { return group * groupsInBlock; }
    /// How many consecutive values are rounded as one.
    int64_t unit() const { return codebook != nullptr ? Codebook::unit : 1; }
};

/// What a search chose, in the order of the values.
struct Rounded {
    Rounded(const RoundingScheme& scheme, int64_t count)
        : levels(static_cast<size_t>(count)), steps(static_cast<size_t>((count + scheme.group - 1) / scheme.group)),
          origins(steps.size()), scales(steps.size() / static_cast<size_t>(scheme.groupsInBlock)),
          originScales(scales.size()) {}

    std::vector<float> levels;
    std::vector<float> steps; ///< For each group, as the origins
    std::vector<float> origins;
    std::vector<float> scales; ///< For each block of several groups, as the origins' scales
    std::vector<float> originScales;
};

/// Whether all values are finite, and small enough that no sum of a search overflows.
bool canBeSearched(std::span<const float> values);

} // namespace ws
