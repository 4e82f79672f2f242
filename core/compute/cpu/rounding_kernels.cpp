#include "compute/cpu/rounding_kernels.h"

#include "compute/search_effort.h"

#include <algorithm>
#include <memory>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/rounding_kernels.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/group_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

/// Rows of a matrix, and the order in which a tile holds their columns.
struct Tile {
    Range rows;
    std::span<const int64_t> order;

    int64_t columns() const { return std::ssize(order); }

    /// Lanes past the last row repeat it.
    void load(const float* matrix, Lanes* lanes) const {
        for (int64_t row = 0; row < tileRows; ++row) {
            const float* values = matrix + (rows.first + std::min(row, rows.count - 1)) * columns();
            for (size_t position = 0; position < order.size(); ++position) {
                lanes[position][row] = values[order[position]];
            }
        }
    }

    /// Writes the number that each row has for its run of `length` columns with this index.
    void store(const Lanes& lanes, int64_t index, int64_t length, std::vector<float>& out) const {
        const int64_t stride = columns() / length;
        for (int64_t row = 0; row < rows.count; ++row) {
            out[static_cast<size_t>((rows.first + row) * stride + index)] = lanes[row];
        }
    }

    void storeLevels(const Lanes* levels, Range positions, Rounded& out) const {
        for (int64_t row = 0; row < rows.count; ++row) {
            float* own = out.levels.data() + (rows.first + row) * columns();
            for (int64_t index = 0; index < positions.count; ++index) {
                own[order[static_cast<size_t>(positions.first + index)]] = levels[index][row];
            }
        }
    }
};

/// Rounds the groups of a tile, in the tile's order.
class TileRounder {
public:
    TileRounder(const RoundingScheme& scheme, int64_t columns, bool feedsBack, Rounded& out)
        : scheme_(scheme), efforts_(effortsFor(scheme, feedsBack)), out_(out),
          search_(std::make_unique<GroupSearch>(scheme)),
          scales_(static_cast<size_t>(scheme.groupsInBlock > 1 ? columns / scheme.block() : 0)) {}

    GroupSearch& search() { return *search_; }

    /// Gives each block the scales whose multiples come nearest to the grids that its groups would choose.
    void chooseScales(const Tile& tile, const Lanes* values, const Lanes* roots) {
        if (scales_.empty()) {
            return;
        }
        const auto groups = static_cast<size_t>(tile.columns() / scheme_.group);
        std::vector<Lanes> steps(groups);
        std::vector<Lanes> depths(groups);
        std::vector<Lanes> weights(groups);
        for (int64_t first = 0; first < tile.columns(); first += scheme_.group) {
            const auto group = static_cast<size_t>(tile.order[static_cast<size_t>(first)] / scheme_.group);
            search_->takeWeighted(values + first, roots + first);
            search_->search(StorableGrids(scheme_, nullptr), efforts_.rough);
            steps[group] = search_->grid().step * efforts_.headroom;
            depths[group] = search_->grid().origin * -efforts_.headroom;
            for (int64_t index = first; index < first + scheme_.group; ++index) {
                weights[group] = weights[group] + roots[index] * roots[index];
            }
        }
        for (int64_t block = 0; block < std::ssize(scales_); ++block) {
            const int64_t first = block * scheme_.groupsInBlock;
            LaneGrid& own = scales_[static_cast<size_t>(block)];
            own = {scaleFor(steps.data() + first, weights.data() + first),
                   scheme_.hasOrigin ? scaleFor(depths.data() + first, weights.data() + first) : each(0)};
            tile.store(own.step, block, scheme_.block(), out_.scales);
            tile.store(own.origin, block, scheme_.block(), out_.originScales);
        }
    }

    /// For the group at this position, which the search has taken.
    void roundGroup(const Tile& tile, int64_t first) {
        const int64_t group = tile.order[static_cast<size_t>(first)] / scheme_.group;
        const int64_t stride = tile.columns() / scheme_.group;
        search_->search(StorableGrids(scheme_, scales_.empty() ? nullptr : &scales_[blockAt(tile, first)],
                                      tile.rows.first * stride + group, stride, tile.rows.count),
                        efforts_.fine);
        tile.store(search_->grid().step, group, scheme_.group, out_.steps);
        tile.store(search_->grid().origin, group, scheme_.group, out_.origins);
        tile.storeLevels(search_->levels(), {first, scheme_.group}, out_);
    }

private:
    size_t blockAt(const Tile& tile, int64_t position) const {
        return static_cast<size_t>(tile.order[static_cast<size_t>(position)] / scheme_.block());
    }

    /// The largest of a block's numbers takes about the largest factor.
    HWY_NOINLINE Lanes scaleFor(const Lanes* numbers, const Lanes* weights) const {
        Lanes peak = each(0);
        for (int64_t group = 0; group < scheme_.groupsInBlock; ++group) {
            peak = where(magnitude(peak) < magnitude(numbers[group]), numbers[group], peak);
        }
        const float factor = scheme_.hasSignedSteps ? scheme_.lowestFactor : scheme_.highestFactor;
        Lanes best = each(0);
        Lanes least = eachBits(floatInfinityBits);
        for (const float beyond : efforts_.peakFactors) {
            const Lanes scale = storedScale(peak * (1 / (factor + (factor < 0 ? -beyond : beyond))));
            Lanes error = each(0);
            for (int64_t group = 0; group < scheme_.groupsInBlock; ++group) {
                const Lanes gap = nearestMultiple(scheme_, numbers[group], scale) - numbers[group];
                error = error + gap * gap * weights[group];
            }
            best = where(error < least, scale, best);
            least = lesser(error, least);
        }
        return best;
    }

    /// Subnormal halves are far apart, so those are rounded away from zero, or the factors would not reach.
    HWY_INLINE Lanes storedScale(const Lanes& scale) const {
        const Lanes raised = nearestFloat(scale + (each(0x1p-25F) | signBit(scale)), scheme_.precision);
        return where(scale == each(0), each(0), raised);
    }

    const RoundingScheme& scheme_;
    SearchEfforts efforts_;
    Rounded& out_;
    std::unique_ptr<GroupSearch> search_;
    std::vector<LaneGrid> scales_;
};

/// Turns the importance of a block's values into the roots of their weights. Large values weigh more than their
/// importance alone says: least squares would shrink them, and errors that all point one way add up in a product.
void weighBlock(const std::vector<Lanes>& values, std::vector<Lanes>& weights) {
    Lanes squares = each(0);
    Lanes largest = each(0);
    for (size_t index = 0; index < values.size(); ++index) {
        squares = squares + values[index] * values[index];
        largest = greater(largest, weights[index]);
    }
    const Lanes perSquare = quotient(each(static_cast<float>(values.size()) / 2), squares);
    const Lanes perImportance = quotient(each(1), largest);
    for (size_t index = 0; index < values.size(); ++index) {
        // No value counts for nothing, since other inputs may need it.
        const Lanes importance = weights[index] * perImportance + each(1e-6F);
        weights[index] = squareRoot(importance * squareRoot(each(1) + values[index] * values[index] * perSquare));
    }
}

/// A block is a row of its own here.
void importanceKernel(const RoundingScheme& scheme, const float* source, const float* importance, int64_t blocks,
                      Rounded& out) {
    std::vector<int64_t> order(static_cast<size_t>(scheme.block()));
    std::iota(order.begin(), order.end(), 0);
    std::vector<Lanes> values(order.size());
    std::vector<Lanes> roots(order.size());
    TileRounder rounder(scheme, scheme.block(), false, out);
    for (int64_t block = 0; block < blocks; block += tileRows) {
        const Tile tile{{block, std::min(tileRows, blocks - block)}, order};
        tile.load(source, values.data());
        if (importance != nullptr) {
            tile.load(importance, roots.data());
        } else {
            std::ranges::fill(roots, each(1));
        }
        weighBlock(values, roots);
        rounder.chooseScales(tile, values.data(), roots.data());
        for (int64_t first = 0; first < scheme.block(); first += scheme.group) {
            rounder.search().takeWeighted(values.data() + first, roots.data() + first);
            rounder.roundGroup(tile, first);
        }
    }
}

/// Adds to a stage's values their shares of all earlier errors. With long rows, this is most of the work.
HWY_NOINLINE void addEarlierErrors(const FeedbackStage& stage, const Lanes* errors, Lanes* values) {
    // So many errors stay in the nearest cache while every column takes its share.
    constexpr int64_t depth = 64;
    const int64_t width = stage.width();
    for (int64_t start = 0; start < stage.first; start += depth) {
        const int64_t end = std::min(start + depth, stage.first);
        for (int64_t column = 0; column < width; column += 2) {
            Lanes left = copyOf(values[column]);
            Lanes right = copyOf(values[column + 1]);
            const float* shares = stage.fromEarlier.data() + start * width + column;
            for (int64_t earlier = start; earlier < end; ++earlier, shares += width) {
                const Lanes error = copyOf(errors[earlier]);
                left = plusProduct(left, error, shares[0]);
                right = plusProduct(right, error, shares[1]);
            }
            values[column] = copyOf(left);
            values[column + 1] = copyOf(right);
        }
    }
}

void loadFixedSteps(const RoundingScheme& scheme, const Tile& tile, Range positions, Lanes* steps) {
    for (int64_t row = 0; row < tileRows; ++row) {
        const int64_t start = (tile.rows.first + std::min(row, tile.rows.count - 1)) * tile.columns();
        for (int64_t index = 0; index < positions.count; ++index) {
            const int64_t element = start + tile.order[static_cast<size_t>(positions.first + index)];
            steps[index][row] = scheme.fixedSteps[static_cast<size_t>(element / scheme.group)];
        }
    }
}

void feedbackKernel(const RoundingScheme& scheme, const FeedbackPlan& plan, const float* matrix, int64_t rows,
                    Rounded& out) {
    // The targets of the columns to come, and the errors of those that are done.
    std::vector<Lanes> columns(plan.order.size());
    std::vector<Lanes> roots;
    for (const FeedbackStage& stage : plan.stages) {
        for (const float root : stage.roots) {
            roots.push_back(each(root));
        }
    }
    std::vector<Lanes> values(longestSearchedGroup);
    std::vector<Lanes> steps(longestSearchedGroup);
    TileRounder rounder(scheme, std::ssize(columns), true, out);
    GroupSearch& search = rounder.search();
    for (int64_t row = 0; row < rows; row += tileRows) {
        const Tile tile{{row, std::min(tileRows, rows - row)}, plan.order};
        tile.load(matrix, columns.data());
        rounder.chooseScales(tile, columns.data(), roots.data());
        for (const FeedbackStage& stage : plan.stages) {
            Lanes* own = columns.data() + stage.first;
            std::copy_n(own, stage.size, values.data());
            addEarlierErrors(stage, columns.data(), values.data());
            search.takeStage(values.data(), own, roots.data() + stage.first, stage);
            if (!scheme.hasFixedSteps) {
                rounder.roundGroup(tile, stage.first);
                std::fill_n(steps.data(), stage.size, search.grid().step);
            } else {
                loadFixedSteps(scheme, tile, {stage.first, stage.size}, steps.data());
                search.roundOnSteps(steps.data());
                tile.storeLevels(search.levels(), {stage.first, stage.size}, out);
            }
            for (int64_t index = 0; index < stage.size; ++index) {
                own[index] = own[index] - (search.levels()[index] * steps.data()[index] + search.grid().origin);
            }
        }
    }
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(importanceKernel);
HWY_EXPORT(feedbackKernel);

void roundByImportance(const RoundingScheme& scheme, const float* values, const float* importance, int64_t blocks,
                       Rounded& out) {
    HWY_DYNAMIC_DISPATCH(importanceKernel)(scheme, values, importance, blocks, out);
}

void roundWithFeedback(const RoundingScheme& scheme, const FeedbackPlan& plan, const float* matrix, int64_t rows,
                       Rounded& out) {
    HWY_DYNAMIC_DISPATCH(feedbackKernel)(scheme, plan, matrix, rows, out);
}

} // namespace ws::cpu
#endif
