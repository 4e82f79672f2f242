// Finds the step, the origin and the levels of one group, for each row of a tile. A trial rounds the group on some
// grid, fits the grid to those levels by least squares, and takes the error on the nearest grid that can be stored.
// Under error feedback each trial feeds back within the group, so it is judged by the error that it will really leave.
// Highway compiles this once for each target, hence the guard.

#if defined(WS_CPU_GROUP_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_CPU_GROUP_SEARCH_INL_H
#undef WS_CPU_GROUP_SEARCH_INL_H
#else
#define WS_CPU_GROUP_SEARCH_INL_H
#endif

#include "compute/cpu/codebook_search-inl.h"
#include "compute/feedback_plan.h"
#include "compute/search_effort.h"

#include <algorithm>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {

/// A group's step and origin, or a block's scales for them.
struct LaneGrid {
    Lanes step;
    Lanes origin;
};

HWY_INLINE Lanes nearestMultiple(const RoundingScheme& scheme, const Lanes& wanted, const Lanes& scale) {
    const Lanes lowest = each(scheme.lowestFactor);
    const Lanes factor = clamped(quotient(wanted, scale), scheme.lowestFactor, scheme.highestFactor);
    return (nearestInteger(factor - lowest) + lowest) * scale;
}

/// The grids that a group can store.
class StorableGrids {
public:
    /// `scales` are the block's. Without them a group of a larger block may have any grid, since they are yet to be
    /// chosen. The rows' groups have the indices from `firstGroup` on, `stride` apart.
    StorableGrids(const RoundingScheme& scheme, const LaneGrid* scales, int64_t firstGroup = 0, int64_t stride = 0,
                  int64_t rows = 0)
        : scheme_(scheme), scales_(scales), firstGroup_(firstGroup), stride_(stride), rows_(rows) {}

    const LaneGrid* scales() const { return scales_; }

    HWY_NOINLINE Lanes step(const Lanes& wanted) const {
        if (scales_ != nullptr) {
            return nearestMultiple(scheme_, wanted, scales_->step);
        }
        Lanes step = scheme_.hasSignedSteps ? copyOf(wanted) : greater(wanted, each(0));
        if (scheme_.nearestStep) {
            for (int64_t row = 0; row < rows_; ++row) {
                step[row] = scheme_.nearestStep(firstGroup_ + row * stride_, step[row]);
            }
            return step;
        }
        return scheme_.groupsInBlock > 1 ? step : nearestFloat(step, scheme_.precision);
    }

    HWY_NOINLINE Lanes origin(const Lanes& wanted) const {
        if (!scheme_.hasOrigin) {
            return each(0);
        }
        if (scales_ != nullptr) {
            return -nearestMultiple(scheme_, -wanted, scales_->origin);
        }
        return scheme_.groupsInBlock > 1 ? lesser(wanted, each(0)) : nearestFloat(wanted, scheme_.precision);
    }

private:
    const RoundingScheme& scheme_;
    const LaneGrid* scales_;
    int64_t firstGroup_;
    int64_t stride_;
    int64_t rows_;
};

/// Errors are measured after a linear map under which they simply add up as squares: a factor for each value, or with
/// feedback the stage's square of R. Such vectors are called weighted here.
class GroupSearch {
public:
    explicit GroupSearch(const RoundingScheme& scheme)
        : scheme_(scheme), holdsZero_(!scheme.hasOrigin && scheme.codebook == nullptr &&
                                      (scheme.table.empty() || std::ranges::count(scheme.table, 0.0F) > 0)) {}

    /// `roots` are the square roots of the values' weights. The arrays must outlive the search.
    void takeWeighted(const Lanes* values, const Lanes* roots) { take(values, roots, scheme_.group, nullptr); }

    /// `values` have the earlier stages' errors added. Where `targets` are zero, the level is too, if the type has it.
    void takeStage(const Lanes* values, const Lanes* targets, const Lanes* roots, const FeedbackStage& stage) {
        targets_ = holdsZero_ ? targets : nullptr;
        take(values, roots, stage.size, &stage);
    }

    HWY_NOINLINE void search(const StorableGrids& storable, const SearchEffort& effort) {
        storable_ = &storable;
        hasBest_ = false;
        Lanes least = copyOf(values_[0]);
        Lanes most = copyOf(values_[0]);
        for (int64_t index = 1; index < size_; ++index) {
            least = lesser(least, values_[index]);
            most = greater(most, values_[index]);
        }
        if (scheme_.codebook != nullptr) {
            tryCodebookSteps(greater(most, -least), effort);
        } else if (scheme_.hasOrigin) {
            trySpans(scheme_.groupsInBlock > 1 ? lesser(least, each(0)) : least, most, effort);
        } else {
            tryPeaks(least, most, effort);
        }
        if (effort.refines && storable.scales() != nullptr) {
            tryNeighbours(*storable.scales());
        }
        if (effort.refines) {
            attempt(best_.step, best_.origin);
        }
    }

    /// Rounds with feedback on a step that is given for each value.
    HWY_NOINLINE void roundOnSteps(const Lanes* steps) {
        for (int64_t index = 0; index < size_; ++index) {
            bestLevels_[index] = nearestLevel(quotient(corrected(index, index), steps[index]), index);
            errors_[index] = values_[index] - bestLevels_[index] * steps[index];
        }
    }

    const LaneGrid& grid() const { return best_; }
    const Lanes* levels() const { return bestLevels_; }

private:
    HWY_NOINLINE void take(const Lanes* values, const Lanes* roots, int64_t size, const FeedbackStage* stage) {
        values_ = values;
        roots_ = roots;
        size_ = size;
        stage_ = stage;
        targets_ = stage != nullptr ? targets_ : nullptr;
        weigh(values, weightedValues_);
        if (scheme_.hasOrigin) {
            std::fill_n(errors_, size, each(1));
            weigh(errors_, weightedOnes_);
            onesSquared_ = dot(weightedOnes_, weightedOnes_);
        }
    }

    HWY_INLINE static Lanes plusProducts(Lanes sum, const Lanes* lanes, const float* factors, int64_t count) {
        // Two sums, or each addition would wait for the last.
        Lanes other = count % 2 == 1 ? lanes[count - 1] * factors[count - 1] : each(0);
        for (int64_t index = 0; index + 1 < count; index += 2) {
            sum = plusProduct(sum, lanes[index], factors[index]);
            other = plusProduct(other, lanes[index + 1], factors[index + 1]);
        }
        return sum + other;
    }

    HWY_NOINLINE void weigh(const Lanes* plain, Lanes* weighted) const {
        for (int64_t index = 0; index < size_; ++index) {
            weighted[index] = stage_ != nullptr
                                  ? plusProducts(each(0), plain, stage_->factor.data() + index * size_, index + 1)
                                  : plain[index] * roots_[index];
        }
    }

    HWY_INLINE Lanes dot(const Lanes* left, const Lanes* right) const {
        Lanes sum = each(0);
        for (int64_t index = 0; index < size_; ++index) {
            sum = sum + left[index] * right[index];
        }
        return sum;
    }

    /// A value with its share of the first `known` errors of this trial.
    HWY_INLINE Lanes corrected(int64_t index, int64_t known) const {
        return stage_ != nullptr
                   ? plusProducts(copyOf(values_[index]), errors_, stage_->fromWithin.data() + index * size_, known)
                   : copyOf(values_[index]);
    }

    HWY_INLINE Lanes nearestLevel(const Lanes& wanted, int64_t index) const {
        const Lanes kept = targets_ != nullptr ? where(targets_[index] == each(0), each(0), wanted) : copyOf(wanted);
        if (scheme_.levels == RoundingScheme::Levels::Table) {
            Lanes level = each(scheme_.lowest);
            for (size_t above = 1; above < scheme_.table.size(); ++above) {
                const float midpoint = (scheme_.table[above - 1] + scheme_.table[above]) / 2;
                level = where(each(midpoint) < kept, each(scheme_.table[above]), level);
            }
            return level;
        }
        const Lanes within = clamped(kept, scheme_.lowest, scheme_.highest);
        return scheme_.levels == RoundingScheme::Levels::Fp8 ? nearestFloat(within, {3, 0x1p-6F})
                                                             : nearestInteger(within);
    }

    HWY_NOINLINE void roundValues(const LaneGrid& grid) {
        const Lanes inverse = quotient(each(1), grid.step);
        for (int64_t index = 0; index < size_; ++index) {
            const Lanes value = corrected(index, index) - grid.origin;
            const Lanes level = nearestLevel(value * inverse, index);
            levels_[index] = copyOf(level);
            weightedErrors_[index] = (value - level * grid.step) * roots_[index];
            if (stage_ != nullptr) {
                errors_[index] = values_[index] - grid.origin - level * grid.step;
            }
        }
    }

    HWY_NOINLINE void roundUnits(const Lanes& step, const Lanes& shift) {
        const Lanes inverse = quotient(each(1), step);
        for (int64_t first = 0; first < size_; first += Codebook::unit) {
            Lanes wanted[Codebook::unit];
            Lanes weights[Codebook::unit];
            for (int64_t place = 0; place < Codebook::unit; ++place) {
                wanted[place] = corrected(first + place, first) * inverse;
                weights[place] = roots_[first + place] * roots_[first + place];
            }
            nearestUnit(*scheme_.codebook, wanted, weights, shift, levels_ + first);
            for (int64_t index = first; index < first + Codebook::unit; ++index) {
                errors_[index] = values_[index] - levels_[index] * step;
            }
        }
        weigh(errors_, weightedErrors_);
    }

    /// Moves `grid` to the storable one that best fits the trial's levels, and returns the error there. The decoded
    /// values grow by a share of themselves, `stretch`, and by a constant, `lift`.
    HWY_NOINLINE Lanes refit(LaneGrid& grid) {
        Lanes* decoded = errors_;
        for (int64_t index = 0; index < size_; ++index) {
            decoded[index] = weightedValues_[index] - weightedErrors_[index];
        }
        const Lanes error = dot(weightedErrors_, weightedErrors_);
        const Lanes squared = dot(decoded, decoded);
        const Lanes cross = dot(decoded, weightedErrors_);
        Lanes stretch = quotient(cross, squared);
        Lanes onesCross = each(0);
        Lanes onesDecoded = each(0);
        if (scheme_.hasOrigin) {
            onesCross = dot(weightedOnes_, weightedErrors_);
            onesDecoded = dot(weightedOnes_, decoded);
            const Lanes mean = quotient(onesDecoded, onesSquared_);
            const Lanes spread = squared - mean * onesDecoded;
            stretch = where(squared * 1e-4F < spread, quotient(cross - mean * onesCross, spread), each(0));
        }
        const Lanes step = storable_->step(grid.step + grid.step * clamped(stretch, -0.5F, 1));
        stretch = quotient(step - grid.step, grid.step);
        Lanes change = stretch * (stretch * squared - cross - cross);
        Lanes origin = copyOf(grid.origin);
        if (scheme_.hasOrigin) {
            const Lanes stretched = origin + origin * stretch;
            const Lanes rest = onesCross - stretch * onesDecoded;
            origin = storable_->origin(stretched + quotient(rest, onesSquared_));
            const Lanes lift = origin - stretched;
            change = change + lift * (lift * onesSquared_ - rest - rest);
        }
        const LaneMask gains = change < each(0);
        grid = {where(gains, step, grid.step), where(gains, origin, grid.origin)};
        // The subtraction is only so exact, and a trial must not win by that.
        return greater(error + lesser(change, each(0)), error * 1e-5F);
    }

    HWY_NOINLINE void attempt(const Lanes& step, const Lanes& origin, float shift = 0) {
        LaneGrid grid{storable_->step(step), storable_->origin(origin)};
        if (scheme_.codebook != nullptr) {
            roundUnits(grid.step, each(shift));
        } else {
            roundValues(grid);
        }
        const Lanes error = refit(grid);
        if (!std::exchange(hasBest_, true)) {
            std::copy_n(levels_, size_, bestLevels_);
            best_ = grid;
            leastError_ = error;
            return;
        }
        const LaneMask isBetter = error < leastError_;
        for (int64_t index = 0; index < size_; ++index) {
            bestLevels_[index] = where(isBetter, levels_[index], bestLevels_[index]);
        }
        best_ = {where(isBetter, grid.step, best_.step), where(isBetter, grid.origin, best_.origin)};
        leastError_ = where(isBetter, error, leastError_);
    }

    /// Grids through zero. More levels lie on one side, so a negative step gives another grid.
    HWY_INLINE void tryPeaks(const Lanes& least, const Lanes& most, const SearchEffort& effort) {
        Lanes first = greater(most * (1 / scheme_.highest), least * (1 / scheme_.lowest));
        Lanes second = copyOf(first);
        if (scheme_.hasSignedSteps) {
            const Lanes negative = lesser(most * (1 / scheme_.lowest), least * (1 / scheme_.highest));
            const LaneMask isFiner = -negative < first;
            second = where(isFiner, first, negative);
            first = where(isFiner, negative, first);
        }
        for (const float share : effort.steps) {
            attempt((share > 0 ? first : second) * std::abs(share), each(0));
        }
    }

    HWY_INLINE void trySpans(const Lanes& least, const Lanes& most, const SearchEffort& effort) {
        const Lanes step = (most - least) * (1 / scheme_.highest);
        for (const auto& [below, above] : effort.cuts) {
            attempt(step * (1 - (below + above) / scheme_.highest), least + step * below);
        }
    }

    HWY_INLINE void tryCodebookSteps(const Lanes& peak, const SearchEffort& effort) {
        // Between the steps that would match the codebook's spread and its reach.
        const Codebook& book = *scheme_.codebook;
        const Lanes spread = squareRoot(dot(values_, values_) * (1 / static_cast<float>(size_)));
        const Lanes step = squareRoot(spread * peak * (1 / (book.rootMeanSquare() * scheme_.highest)));
        // Where a group has one shift, trials take its directions in turn.
        float shift = Codebook::shift;
        for (const float share : effort.steps) {
            attempt(step * share, each(0), shift);
            shift = -shift;
        }
    }

    HWY_INLINE void tryNeighbours(const LaneGrid& scales) {
        const LaneGrid centre = best_;
        for (const float direction : {-1.0F, 1.0F}) {
            const Lanes step = centre.step + scales.step * direction;
            // The middle of the grid stays where it is.
            attempt(step, centre.origin - scales.step * (direction * scheme_.highest / 2));
            if (scheme_.hasOrigin) {
                attempt(centre.step, centre.origin + scales.origin * direction);
            }
        }
    }

    const RoundingScheme& scheme_;
    bool holdsZero_;
    bool hasBest_ = false;
    int64_t size_ = 0;
    const Lanes* values_ = nullptr;
    const Lanes* targets_ = nullptr;
    const Lanes* roots_ = nullptr;
    const FeedbackStage* stage_ = nullptr;
    const StorableGrids* storable_ = nullptr;

    LaneGrid best_{};
    Lanes leastError_{};
    Lanes onesSquared_{};
    // An odd length keeps the arrays from competing for the same lines of the cache.
    static constexpr int capacity = longestSearchedGroup + 5;
    Lanes weightedValues_[capacity];
    Lanes weightedOnes_[capacity];
    Lanes weightedErrors_[capacity];
    Lanes errors_[capacity];
    Lanes levels_[capacity];
    Lanes bestLevels_[capacity];
};

} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
