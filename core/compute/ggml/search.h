#pragma once

// Finding a good grid for one group, before its scale is itself quantized. The candidates, the weights and the order
// of every sum give the grid that llama.cpp finds without an importance matrix. Near-ties are common, so a change as
// small as reordering a product picks other grids.

#include "compute/ggml/blocks.h"

#include <cmath>

namespace ws::ggml {

/// A group smaller than this would vanish in the half scale, and its cubes in a float.
constexpr float negligible = 1e-15F;

/// Floats near this one are 1 apart, so adding it rounds.
constexpr float noFraction = 0x1.8p23F;

/// The integer from `lowest` to `highest` that is nearest to `value`, with ties to even. `lowest` for NaN.
WS_HOST_DEVICE inline float nearestWithin(float value, float lowest, float highest) {
    const float raised = value > lowest ? value : lowest;
    return ((raised < highest ? raised : highest) + noFraction) - noFraction;
}

/// Ties go up.
WS_HOST_DEVICE inline int nearestTableCode(float value) {
    int code = 0;
    for (int stride = 8; stride > 0; stride /= 2) {
        const auto twiceMidpoint = static_cast<float>(tableLevel(code + stride - 1) + tableLevel(code + stride));
        code += 2 * value >= twiceMidpoint ? stride : 0;
    }
    return code;
}

/// The first value of the largest magnitude, or +0.
WS_HOST_DEVICE inline float peakOf(const float* values, int count) {
    // As integers, which compiles without branches.
    uint32_t peak = 0;
    uint32_t largest = 0;
    for (int index = 0; index < count; ++index) {
        const uint32_t magnitude = bitsOfFloat(values[index]) & floatMagnitudeMask;
        peak = magnitude > largest ? bitsOfFloat(values[index]) : peak;
        largest = magnitude > largest ? magnitude : largest;
    }
    return floatFromBits(peak);
}

struct Extent {
    float least;
    float most;
};

/// Of zeros with different signs, the first counts.
WS_HOST_DEVICE inline Extent extentOf(const float* values, int count) {
    Extent extent{values[0], values[0]};
    for (int index = 1; index < count; ++index) {
        extent.least = values[index] < extent.least ? values[index] : extent.least;
        extent.most = values[index] > extent.most ? values[index] : extent.most;
    }
    return extent;
}

template <typename Block>
WS_HOST_DEVICE float nearestLevel(float value) {
    if constexpr (Block::levels == Levels::Table) {
        return static_cast<float>(tableLevel(nearestTableCode(value)));
    } else {
        return nearestWithin(value, -Block::centre, Block::topCode - Block::centre);
    }
}

// Grids through zero. Errors are weighted by the squares of the values.

/// Weighted sums for a choice of levels. Its best step is cross / square, which lowers the error by cross² / square.
struct Projection {
    float cross;
    float square;
};

template <typename Block>
WS_HOST_DEVICE Projection project(const float* values, float inverse) {
    Projection sums{0, 0};
    for (int index = 0; index < Block::group; ++index) {
        const float value = values[index];
        const float weight = value * value;
        const float level = nearestLevel<Block>(inverse * value);
        sums.cross += Block::levels == Levels::Table ? weight * level * value : weight * value * level;
        sums.square += weight * level * level;
    }
    return sums;
}

template <typename Block>
constexpr int peakTrials = Block::levels == Levels::Table ? 15 : 18;

/// Where a trial puts the group's peak: around the lowest level, which is the one farthest from zero.
template <typename Block>
WS_HOST_DEVICE float peakTarget(int trial) {
    if constexpr (Block::levels == Levels::Table) {
        return static_cast<float>(tableLevel(0) + trial - 7);
    } else {
        return -(Block::centre + 0.1F * static_cast<float>(trial < 9 ? trial - 9 : trial - 8));
    }
}

/// For Q6_K and the IQ4 types.
template <typename Block>
WS_HOST_DEVICE Grid searchAroundPeak(const float* values) {
    const float peak = peakOf(values, Block::group);
    if (fabsf(peak) < negligible) {
        return {0, 0};
    }
    // The table is not symmetric, so its first trial is the mirror image of the others.
    const float inverse = Block::levels == Levels::Table ? 1 / (peak / -tableLevel(0)) : -Block::centre / peak;
    Projection sums = project<Block>(values, inverse);
    float step = sums.square > 0 ? sums.cross / sums.square : 0;
    float gain = step * sums.cross;
    for (int trial = 0; trial < peakTrials<Block>; ++trial) {
        sums = project<Block>(values, peakTarget<Block>(trial) / peak);
        if (sums.square > 0 && sums.cross * sums.cross > gain * sums.square) {
            step = sums.cross / sums.square;
            gain = step * sums.cross;
        }
    }
    return {step, 0};
}

constexpr int descentSweeps = 5;

/// Moves one value to the level that suits the best step of all the others, if that lowers the error.
WS_HOST_DEVICE inline bool improveLevel(float value, float& level, Projection& sums) {
    const float weight = value * value;
    const Projection others{sums.cross - weight * value * level, sums.square - weight * level * level};
    const float moved = nearestLevel<Q3K>(value * others.square / others.cross);
    const Projection next{others.cross + weight * value * moved, others.square + weight * moved * moved};
    const bool improves = others.cross > 0 && moved != level && next.square > 0 &&
                          next.cross * next.cross * sums.square > sums.cross * sums.cross * next.square;
    if (improves) {
        level = moved;
        sums = next;
    }
    return improves;
}

/// For Q3_K.
WS_HOST_DEVICE inline Grid searchByDescent(const float* values) {
    const float peak = peakOf(values, Q3K::group);
    if (fabsf(peak) < negligible) {
        return {0, 0};
    }
    const float inverse = -Q3K::centre / peak;
    Projection sums = project<Q3K>(values, inverse);
    float levels[Q3K::group];
    for (int index = 0; index < Q3K::group; ++index) {
        levels[index] = nearestLevel<Q3K>(inverse * values[index]);
    }
    bool improved = true;
    for (int sweep = 0; improved && sweep < descentSweeps; ++sweep) {
        improved = false;
        for (int index = 0; index < Q3K::group; ++index) {
            improved = improveLevel(values[index], levels[index], sums) || improved;
        }
    }
    return {sums.square > 0 ? sums.cross / sums.square : 0, 0};
}

// Grids with an origin, which cannot be above zero. Q2_K sums absolute errors, weighted by the values' magnitudes. The
// others sum squared errors, and add the group's root mean square to each weight.

template <typename Block>
constexpr int spanTrials = Block::bits == 4 ? 21 : 16;

/// Over how many steps a trial spreads the group.
template <typename Block>
WS_HOST_DEVICE float spanTarget(int trial) {
    return (Block::bits == 4 ? -1.0F : -0.5F) + 0.1F * static_cast<float>(trial) + Block::topCode;
}

template <typename Block>
struct WeightedGroup {
    const float* values;
    float weights[Block::group];
    float levels[Block::group];
    float weightSum = 0;
    float valueSum = 0;

    WS_HOST_DEVICE explicit WeightedGroup(const float* group) : values(group) {
        float squares = 0;
        for (int index = 0; index < Block::group; ++index) {
            squares += values[index] * values[index];
        }
        const float base = Block::bits == 2 ? 0 : sqrtf(squares / Block::group);
        for (int index = 0; index < Block::group; ++index) {
            weights[index] = base + fabsf(values[index]);
            weightSum += weights[index];
            valueSum += weights[index] * values[index];
        }
    }

    WS_HOST_DEVICE void assignLevels(float inverse, float origin) {
        for (int index = 0; index < Block::group; ++index) {
            levels[index] = nearestLevel<Block>(inverse * (values[index] - origin));
        }
    }

    /// The least-squares line from levels to values. False if the levels do not determine one.
    WS_HOST_DEVICE bool fitLine(Grid& line) const {
        float levelSum = 0;
        Projection sums{0, 0};
        for (int index = 0; index < Block::group; ++index) {
            const float weighted = weights[index] * levels[index];
            levelSum += weighted;
            sums.square += weighted * levels[index];
            sums.cross += weighted * values[index];
        }
        const float determinant = weightSum * sums.square - levelSum * levelSum;
        line = {(weightSum * sums.cross - valueSum * levelSum) / determinant,
                (sums.square * valueSum - levelSum * sums.cross) / determinant};
        if (line.origin > 0) {
            line = {sums.cross / sums.square, 0};
        }
        return determinant > 0;
    }

    WS_HOST_DEVICE float errorOn(Grid grid) const {
        float error = 0;
        for (int index = 0; index < Block::group; ++index) {
            const float gap = grid.step * levels[index] + grid.origin - values[index];
            error += weights[index] * (Block::bits == 2 ? fabsf(gap) : gap * gap);
        }
        return error;
    }
};

/// For Q2_K, Q4_K and Q5_K. Each trial starts from the best origin so far.
template <typename Block>
WS_HOST_DEVICE Grid searchSpans(const float* values) {
    const Extent extent = extentOf(values, Block::group);
    Grid best{0, extent.least < 0 ? extent.least : 0};
    if (extent.most - best.origin < negligible) {
        return best;
    }
    WeightedGroup<Block> group(values);
    const float inverse = Block::topCode / (extent.most - best.origin);
    best.step = 1 / inverse;
    group.assignLevels(inverse, best.origin);
    float leastError = group.errorOn(best);
    for (int trial = 0; trial < spanTrials<Block>; ++trial) {
        group.assignLevels(spanTarget<Block>(trial) / (extent.most - best.origin), best.origin);
        Grid line{};
        const float error = group.fitLine(line) ? group.errorOn(line) : leastError;
        if (error < leastError) {
            leastError = error;
            best = line;
        }
    }
    return best;
}

template <typename Block>
WS_HOST_DEVICE Grid searchGrid(const float* values) {
    if constexpr (Block::levels == Levels::FromFloor) {
        return searchSpans<Block>(values);
    } else if constexpr (Block::id == Q3K::id) {
        return searchByDescent(values);
    } else {
        return searchAroundPeak<Block>(values);
    }
}

} // namespace ws::ggml
