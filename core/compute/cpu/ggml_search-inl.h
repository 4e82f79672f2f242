// The searches of compute/ggml/search.h with a lane for each group. Every lane does the reference's arithmetic in the
// reference's order. Highway compiles this once for each target, hence the guard.

#if defined(WS_CPU_GGML_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_CPU_GGML_SEARCH_INL_H
#undef WS_CPU_GGML_SEARCH_INL_H
#else
#define WS_CPU_GGML_SEARCH_INL_H
#endif

#include "compute/cpu/ggml_codes-inl.h"

#include <array>

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {

/// Several vectors' worth, so that one can go on while another waits for a division.
constexpr int64_t tileGroups = 32;

/// A number for each group of a tile.
struct alignas(64) Row {
    float lanes[tileGroups];

    HWY_INLINE FloatVector at(int64_t lane) const { return hn::Load(Floats(), lanes + lane); }
    HWY_INLINE void set(int64_t lane, FloatVector numbers) { hn::Store(numbers, Floats(), lanes + lane); }
    HWY_INLINE void setWhere(hn::Mask<Floats> chosen, int64_t lane, FloatVector numbers) {
        set(lane, hn::IfThenElse(chosen, numbers, at(lane)));
    }
};

/// Gives each group a lane, in squares of four by four.
template <int64_t Group>
HWY_INLINE void transpose(const float* values, Row* rows) {
    const hn::Full128<float> tag;
    for (int64_t group = 0; group < tileGroups; group += 4) {
        for (int64_t index = 0; index < Group; index += 4) {
            const float* corner = values + group * Group + index;
            const auto first = hn::LoadU(tag, corner);
            const auto second = hn::LoadU(tag, corner + Group);
            const auto third = hn::LoadU(tag, corner + 2 * Group);
            const auto fourth = hn::LoadU(tag, corner + 3 * Group);
            const auto evenLower = hn::InterleaveLower(tag, first, third);
            const auto evenUpper = hn::InterleaveUpper(tag, first, third);
            const auto oddLower = hn::InterleaveLower(tag, second, fourth);
            const auto oddUpper = hn::InterleaveUpper(tag, second, fourth);
            hn::Store(hn::InterleaveLower(tag, evenLower, oddLower), tag, rows[index].lanes + group);
            hn::Store(hn::InterleaveUpper(tag, evenLower, oddLower), tag, rows[index + 1].lanes + group);
            hn::Store(hn::InterleaveLower(tag, evenUpper, oddUpper), tag, rows[index + 2].lanes + group);
            hn::Store(hn::InterleaveUpper(tag, evenUpper, oddUpper), tag, rows[index + 3].lanes + group);
        }
    }
}

HWY_INLINE FloatVector all(float number) {
    return hn::Set(Floats(), number);
}

HWY_INLINE FloatVector product(FloatVector first, FloatVector second, FloatVector third) {
    return hn::Mul(hn::Mul(first, second), third);
}

/// `Max` gives its second argument for NaN, as the reference does.
HWY_INLINE FloatVector clampTo(FloatVector values, float lowest, float highest) {
    return hn::Min(hn::Max(values, all(lowest)), all(highest));
}

/// Cells 14 wide from -111 on hold one midpoint of the table each, so a value's cell leaves two levels to choose from.
/// They are numbered from 1, as the code of the upper level.
HWY_INLINE IntegerVector tableCell(FloatVector values) {
    // A fused multiply-add does no harm, since no midpoint is near the edge of a cell.
    return truncate(clampTo(hn::MulAdd(values, all(1.0F / 14), all(125.0F / 14)), 1, 15));
}

/// The level of code `cells` - `Below`, times 2^24.
template <int Below>
HWY_INLINE IntegerVector raisedLevel(IntegerVector cells) {
    // The three low bytes of a lane look up entry 0, which no cell uses.
    alignas(16) static constexpr auto table = [] {
        std::array<int8_t, 16> levels{};
        for (int cell = 1; cell < 16; ++cell) {
            levels[static_cast<size_t>(cell)] = static_cast<int8_t>(ggml::tableLevel(cell - Below));
        }
        return levels;
    }();
    const hn::Repartition<int8_t, Floats> tag;
    return hn::BitCast(Integers(), hn::TableLookupBytes(hn::LoadDup128(tag, table.data()),
                                                        hn::BitCast(tag, hn::ShiftLeft<24>(cells))));
}

/// Gives the two levels of each value's cell, and whether the lower is the nearer.
HWY_INLINE hn::Mask<Floats> isNearerLower(FloatVector values, FloatVector& lower, FloatVector& upper) {
    const IntegerVector cells = tableCell(values);
    lower = hn::ConvertTo(Floats(), hn::ShiftRight<24>(raisedLevel<1>(cells)));
    upper = hn::ConvertTo(Floats(), hn::ShiftRight<24>(raisedLevel<0>(cells)));
    return hn::Lt(hn::Add(values, values), hn::Add(lower, upper));
}

template <typename Block>
HWY_INLINE FloatVector nearestLevels(FloatVector values) {
    if constexpr (Block::levels == Levels::Table) {
        FloatVector lower;
        FloatVector upper;
        const auto takesLower = isNearerLower(values, lower, upper);
        return hn::IfThenElse(takesLower, lower, upper);
    } else {
        const FloatVector clamped = clampTo(values, -Block::centre, Block::topCode - Block::centre);
#if HWY_TARGET == HWY_SSSE3
        return hn::Sub(hn::Add(clamped, all(ggml::noFraction)), all(ggml::noFraction));
#else
        return hn::Round(clamped);
#endif
    }
}

template <typename Block>
HWY_INLINE IntegerVector nearestCodes(FloatVector values) {
    if constexpr (Block::levels == Levels::Table) {
        FloatVector lower;
        FloatVector upper;
        const auto takesLower = isNearerLower(values, lower, upper);
        return hn::Add(tableCell(values), hn::BitCast(Integers(), hn::VecFromMask(Floats(), takesLower)));
    } else {
        return hn::Add(truncate(nearestLevels<Block>(values)), hn::Set(Integers(), Block::centre));
    }
}

/// The searches for grids through zero. A negligible group is searched like any other, and its result dropped.
template <typename Block>
class PeakSearch {
public:
    HWY_INLINE explicit PeakSearch(const float* values) {
        transpose<Block::group>(values, values_);
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            FloatVector peak = all(0);
            for (int index = 0; index < Block::group; ++index) {
                const FloatVector value = values_[index].at(lane);
                peak = hn::IfThenElse(hn::Gt(hn::Abs(value), hn::Abs(peak)), value, peak);
                weights_[index].set(lane, hn::Mul(value, value));
                if constexpr (Block::levels != Levels::Table) {
                    cubes_[index].set(lane, product(value, value, value));
                }
            }
            peaks_.set(lane, peak);
        }
    }

    HWY_INLINE void run(Row& steps) {
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            project(lane, firstInverse(lane));
        }
        if constexpr (Block::id == ggml::Q3K::id) {
            descend();
        }
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            steps.set(lane,
                      hn::IfThenElseZero(hn::Gt(square_.at(lane), all(0)), hn::Div(cross_.at(lane), square_.at(lane))));
        }
        if constexpr (Block::id != ggml::Q3K::id) {
            tryTargets(steps);
        }
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            steps.setWhere(hn::Lt(hn::Abs(peaks_.at(lane)), all(ggml::negligible)), lane, all(0));
        }
    }

private:
    HWY_INLINE FloatVector firstInverse(int64_t lane) const {
        if constexpr (Block::levels == Levels::Table) {
            return hn::Div(all(1), hn::Div(peaks_.at(lane), all(-ggml::tableLevel(0))));
        } else {
            return hn::Div(all(-Block::centre), peaks_.at(lane));
        }
    }

    HWY_INLINE void project(int64_t lane, FloatVector inverse) {
        FloatVector cross = all(0);
        FloatVector square = all(0);
#pragma GCC unroll 4
        for (int index = 0; index < Block::group; ++index) {
            const FloatVector value = values_[index].at(lane);
            const FloatVector level = nearestLevels<Block>(hn::Mul(inverse, value));
            const FloatVector weighted = hn::Mul(weights_[index].at(lane), level);
            if constexpr (Block::levels == Levels::Table) {
                cross = hn::Add(cross, hn::Mul(weighted, value));
            } else {
                cross = hn::Add(cross, hn::Mul(cubes_[index].at(lane), level));
            }
            square = hn::Add(square, hn::Mul(weighted, level));
        }
        cross_.set(lane, cross);
        square_.set(lane, square);
    }

    HWY_INLINE void tryTargets(Row& steps) {
        Row gains;
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            gains.set(lane, hn::Mul(steps.at(lane), cross_.at(lane)));
        }
        for (int trial = 0; trial < ggml::peakTrials<Block>; ++trial) {
            Row inverses;
            for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
                inverses.set(lane, hn::Div(all(ggml::peakTarget<Block>(trial)), peaks_.at(lane)));
            }
#pragma GCC unroll 1
            for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
                project(lane, inverses.at(lane));
            }
            for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
                const FloatVector cross = cross_.at(lane);
                const FloatVector square = square_.at(lane);
                const auto better =
                    hn::And(hn::Gt(square, all(0)), hn::Gt(hn::Mul(cross, cross), hn::Mul(gains.at(lane), square)));
                const FloatVector step = hn::Div(cross, square);
                steps.setWhere(better, lane, step);
                gains.setWhere(better, lane, hn::Mul(step, cross));
            }
        }
    }

    HWY_INLINE hn::Mask<Floats> improveLevels(int index, int64_t lane, Row& levels) {
        const FloatVector level = levels.at(lane);
        const FloatVector weight = weights_[index].at(lane);
        const FloatVector cube = cubes_[index].at(lane);
        const FloatVector cross = cross_.at(lane);
        const FloatVector square = square_.at(lane);
        const FloatVector otherCross = hn::Sub(cross, hn::Mul(cube, level));
        const FloatVector otherSquare = hn::Sub(square, product(weight, level, level));
        const FloatVector moved =
            nearestLevels<Block>(hn::Div(hn::Mul(values_[index].at(lane), otherSquare), otherCross));
        const FloatVector nextCross = hn::Add(otherCross, hn::Mul(cube, moved));
        const FloatVector nextSquare = hn::Add(otherSquare, product(weight, moved, moved));
        const auto isValid = hn::And(hn::Gt(otherCross, all(0)), hn::Gt(nextSquare, all(0)));
        const auto isLower = hn::Gt(product(nextCross, nextCross, square), product(cross, cross, nextSquare));
        const auto improves = hn::AndNot(hn::Eq(moved, level), hn::And(isValid, isLower));
        levels.setWhere(improves, lane, moved);
        cross_.setWhere(improves, lane, nextCross);
        square_.setWhere(improves, lane, nextSquare);
        return improves;
    }

    /// A group that one sweep does not change is not changed by the next, so the tile sweeps until no group changes.
    HWY_INLINE void descend() {
        Row levels[Block::group];
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            const FloatVector inverse = firstInverse(lane);
            for (int index = 0; index < Block::group; ++index) {
                levels[index].set(lane, nearestLevels<Block>(hn::Mul(inverse, values_[index].at(lane))));
            }
        }
        for (int sweep = 0; sweep < ggml::descentSweeps; ++sweep) {
            auto improved = hn::FirstN(Floats(), 0);
            for (int index = 0; index < Block::group; ++index) {
                for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
                    improved = hn::Or(improved, improveLevels(index, lane, levels[index]));
                }
            }
            if (hn::AllFalse(Floats(), improved)) {
                break;
            }
        }
    }

    Row values_[Block::group];
    Row weights_[Block::group];
    Row cubes_[Block::group];
    Row peaks_;
    Row cross_;
    Row square_;
};

/// The search for grids with an origin.
template <typename Block>
class SpanSearch {
public:
    HWY_INLINE explicit SpanSearch(const float* values) {
        transpose<Block::group>(values, values_);
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            weigh(lane);
        }
    }

    HWY_INLINE void run(Row& steps, Row& origins) {
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            const FloatVector inverse = hn::Div(all(Block::topCode), hn::Sub(most_.at(lane), floors_.at(lane)));
            assignLevels(lane, inverse, floors_.at(lane));
            lineSteps_.set(lane, hn::Div(all(1), inverse));
        }
        lineOrigins_ = floors_;
        steps = lineSteps_;
        origins = floors_;
        Row leastErrors;
        measureLines(leastErrors);
        for (int trial = 0; trial < ggml::spanTrials<Block>; ++trial) {
            Row inverses;
            for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
                inverses.set(lane,
                             hn::Div(all(ggml::spanTarget<Block>(trial)), hn::Sub(most_.at(lane), origins.at(lane))));
            }
#pragma GCC unroll 1
            for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
                assignLevels(lane, inverses.at(lane), origins.at(lane));
            }
            fitLines();
            Row errors;
            measureLines(errors);
            for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
                const auto better =
                    hn::And(hn::Gt(determinants_.at(lane), all(0)), hn::Lt(errors.at(lane), leastErrors.at(lane)));
                leastErrors.setWhere(better, lane, errors.at(lane));
                steps.setWhere(better, lane, lineSteps_.at(lane));
                origins.setWhere(better, lane, lineOrigins_.at(lane));
            }
        }
        for (int64_t lane = 0; lane < tileGroups; lane += laneCount()) {
            const auto isFlat = hn::Lt(hn::Sub(most_.at(lane), floors_.at(lane)), all(ggml::negligible));
            steps.setWhere(isFlat, lane, all(0));
            origins.setWhere(isFlat, lane, floors_.at(lane));
        }
    }

private:
    HWY_INLINE void weigh(int64_t lane) {
        FloatVector least = all(0);
        FloatVector most = values_[0].at(lane);
        FloatVector squares = all(0);
        for (int index = 0; index < Block::group; ++index) {
            const FloatVector value = values_[index].at(lane);
            least = hn::Min(value, least);
            most = hn::Max(value, most);
            squares = hn::Add(squares, hn::Mul(value, value));
        }
        const FloatVector base = Block::bits == 2 ? all(0) : hn::Sqrt(hn::Div(squares, all(Block::group)));
        FloatVector weightSum = all(0);
        FloatVector valueSum = all(0);
        for (int index = 0; index < Block::group; ++index) {
            const FloatVector weight = hn::Add(base, hn::Abs(values_[index].at(lane)));
            weights_[index].set(lane, weight);
            weightSum = hn::Add(weightSum, weight);
            valueSum = hn::Add(valueSum, hn::Mul(weight, values_[index].at(lane)));
        }
        floors_.set(lane, least);
        most_.set(lane, most);
        weightSums_.set(lane, weightSum);
        valueSums_.set(lane, valueSum);
    }

    HWY_INLINE void assignLevels(int64_t lane, FloatVector inverse, FloatVector origin) {
#pragma GCC unroll 16
        for (int index = 0; index < Block::group; ++index) {
            levels_[index].set(lane, nearestLevels<Block>(hn::Mul(inverse, hn::Sub(values_[index].at(lane), origin))));
        }
    }

    HWY_INLINE void addTerms(int index, int64_t lane, FloatVector& levelSum, FloatVector& square,
                             FloatVector& cross) const {
        const FloatVector weighted = hn::Mul(weights_[index].at(lane), levels_[index].at(lane));
        levelSum = hn::Add(levelSum, weighted);
        square = hn::Add(square, hn::Mul(weighted, levels_[index].at(lane)));
        cross = hn::Add(cross, hn::Mul(weighted, values_[index].at(lane)));
    }

    HWY_INLINE void fitLines() {
        // Two vectors at once, or each addition would wait for the last.
#pragma GCC unroll 1
        for (int64_t lane = 0; lane < tileGroups; lane += 2 * laneCount()) {
            FloatVector levelSum = all(0);
            FloatVector square = all(0);
            FloatVector cross = all(0);
            FloatVector nextLevelSum = all(0);
            FloatVector nextSquare = all(0);
            FloatVector nextCross = all(0);
#pragma GCC unroll 2
            for (int index = 0; index < Block::group; ++index) {
                addTerms(index, lane, levelSum, square, cross);
                addTerms(index, lane + laneCount(), nextLevelSum, nextSquare, nextCross);
            }
            solveLine(lane, levelSum, square, cross);
            solveLine(lane + laneCount(), nextLevelSum, nextSquare, nextCross);
        }
    }

    HWY_INLINE void solveLine(int64_t lane, FloatVector levelSum, FloatVector square, FloatVector cross) {
        const FloatVector weightSum = weightSums_.at(lane);
        const FloatVector valueSum = valueSums_.at(lane);
        const FloatVector determinant = hn::Sub(hn::Mul(weightSum, square), hn::Mul(levelSum, levelSum));
        const FloatVector step = hn::Div(hn::Sub(hn::Mul(weightSum, cross), hn::Mul(valueSum, levelSum)), determinant);
        const FloatVector start = hn::Div(hn::Sub(hn::Mul(square, valueSum), hn::Mul(levelSum, cross)), determinant);
        const auto isAboveZero = hn::Gt(start, all(0));
        determinants_.set(lane, determinant);
        lineSteps_.set(lane, hn::IfThenElse(isAboveZero, hn::Div(cross, square), step));
        lineOrigins_.set(lane, hn::IfThenZeroElse(isAboveZero, start));
    }

    HWY_INLINE FloatVector errorAt(int index, int64_t lane) const {
        const FloatVector onLine =
            hn::Add(hn::Mul(lineSteps_.at(lane), levels_[index].at(lane)), lineOrigins_.at(lane));
        const FloatVector gap = hn::Sub(onLine, values_[index].at(lane));
        return hn::Mul(weights_[index].at(lane), Block::bits == 2 ? hn::Abs(gap) : hn::Mul(gap, gap));
    }

    HWY_INLINE void measureLines(Row& errors) const {
#pragma GCC unroll 1
        for (int64_t lane = 0; lane < tileGroups; lane += 2 * laneCount()) {
            FloatVector first = all(0);
            FloatVector second = all(0);
#pragma GCC unroll 4
            for (int index = 0; index < Block::group; ++index) {
                first = hn::Add(first, errorAt(index, lane));
                second = hn::Add(second, errorAt(index, lane + laneCount()));
            }
            errors.set(lane, first);
            errors.set(lane + laneCount(), second);
        }
    }

    Row levels_[Block::group];
    Row floors_;
    Row most_;
    Row weightSums_;
    Row valueSums_;
    Row determinants_;
    Row lineSteps_;
    Row lineOrigins_;
    // Last, so that no load follows a store to `levels_` by a multiple of 4 KiB, which stalls it.
    Row values_[Block::group];
    Row weights_[Block::group];
};

} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
