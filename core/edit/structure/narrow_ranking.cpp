#include "edit/structure/narrow_ranking.h"

#include "analysis/statistics/norms.h"
#include "base/text.h"
#include "edit/draft_calibration.h"
#include "inference/calibration/input_squares.h"
#include "inference/engine/engine.h"
#include "tensor/layout.h"

#include <cmath>
#include <numeric>

namespace ws {
namespace {

/// Decodes the weights, and refuses one that units cannot be cut from by itself.
void makeNarrowable(Draft& draft, const std::vector<AxisGroup>& groups) {
    std::set<std::string> tied;
    for (const Weight& weight : draft.model.weights) {
        tied.insert(weight.isDropped ? "" : weight.tiedTo);
    }
    for (const AxisGroup& group : groups) {
        for (const AxisGroup::Member& member :
             group.kept < group.length ? group.members : std::vector<AxisGroup::Member>()) {
            Weight& weight = draft.model.weights[member.weight];
            draft.unpack(weight);
            if (!isWideFloat(weight.values->dtype()) || weight.values->elements() == 0 || weight.isNested()) {
                failAt(draft.model.container.path, "'{}' ({}, {}) cannot be narrowed; start from the model in floats.",
                       weight.name, weight.typeName(), formatShape(weight.values->shape()));
            }
            if (tied.contains(weight.ownerId())) {
                failAt(draft.model.container.path, "'{}' is tied, which narrowing would undo; untie it first.",
                       weight.name);
            }
        }
    }
}

/// The squared norm at each index of the member's dimension, within one slice.
std::vector<double> squaresAlong(Job& job, const TensorPtr& values, const AxisPlace& place, int64_t slice) {
    const int64_t elements = values->elements() / place.experts;
    const int64_t length = values->shape()[place.dimension];
    const int64_t inner = rowMajorStrides(values->shape())[place.dimension];
    const bool isOutermost = length * inner == elements;
    const Shape sides = isOutermost ? Shape{length, inner} : Shape{elements / length / inner, length * inner};
    const auto norms = normsOf(job, *sliced(values, slice * elements, sides));
    const std::vector<double>& along = isOutermost ? norms->rows : norms->columns;
    std::vector<double> squares(static_cast<size_t>(length));
    for (size_t index = 0; index < along.size(); ++index) {
        squares[index / (along.size() / squares.size())] += along[index] * along[index];
    }
    return squares;
}

/// The product of each unit's squared norms. Scaling a channel up in one matrix and down in the next changes no output,
/// and no choice either.
std::vector<double> strengthsByWeights(Job& job, const std::vector<Weight>& weights, const AxisGroup& group,
                                       int64_t slice) {
    std::vector<double> strengths(static_cast<size_t>(group.length), 1);
    for (const auto& [matrix, bias] : group.factors) {
        const AxisPlace& place = matrix.place;
        std::vector<double> squares = squaresAlong(job, weights[matrix.weight].values, place, slice);
        if (bias) {
            const std::vector<double> offsets =
                squaresAlong(job, weights[*bias].values,
                             {weights[*bias].values->shape().size() - 1, 1, false, place.experts}, slice);
            std::ranges::transform(squares, offsets, squares.begin(), std::plus());
        }
        const bool isFused = weights[matrix.weight].part.slot == Slot::GateUp;
        for (int64_t unit = 0; unit < group.length; ++unit) {
            double own = isFused ? 1 : 0;
            for (int64_t copy = 0; copy < place.copies; ++copy) {
                const double square = squares[static_cast<size_t>(place.positionOf(unit, copy, group.length))];
                own = isFused ? own * square : own + square;
            }
            // Zero times an overflowed norm would be NaN, which has no order.
            double& strength = strengths[static_cast<size_t>(unit)];
            strength = std::fmin(strength * std::fmin(own, 1e100), 1e100);
        }
    }
    return strengths;
}

} // namespace

std::string rowName(const AxisGroup& group, int64_t slice) {
    return group.slices > 1 ? fmt::format("{}.{}", group.row, slice) : group.row;
}

NarrowRanking::NarrowRanking(Draft& draft, const NarrowStep& step, std::vector<AxisGroup> groups)
    : groups_(std::move(groups)), method_(step.method) {
    makeNarrowable(draft, groups_);
    weights_ = draft.model.weights;
    pin(step.kept, true);
    pin(step.removed, false);
    std::string why;
    try {
        if (!step.byWeights) {
            calibrate(draft, step);
            return;
        }
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& error) {
        // Data that a person has given is never passed over.
        if (!step.calibration.isUsual()) {
            throw;
        }
        why = fmt::format(" The model was not run: {}", error.what());
    }
    draft.warnings.push_back(fmt::format("The {}s are ranked by {} alone and nothing is repaired, which usually ruins "
                                         "a model until it is trained again.{}",
                                         groups_.front().noun,
                                         method_ == NarrowStep::Method::Layers ? "their depth" : "their weights", why));
}

void NarrowRanking::calibrate(Draft& draft, const NarrowStep& step) {
    using Units = UnitImportance::Units;
    calibration_ = calibrationFor(draft, draft.model, step.calibration);
    const Units units = method_ == NarrowStep::Method::Layers    ? Units::Layers
                        : method_ == NarrowStep::Method::Experts ? Units::Experts
                                                                 : Units::Inputs;
    // Draft layers are not run.
    const std::map<size_t, Module> run = layerMatrices(calibration_->network());
    std::map<size_t, UnitImportance::Inputs> matrices;
    for (size_t index = 0; index < groups_.size(); ++index) {
        const AxisGroup& group = groups_[index];
        if (group.next && run.contains(*group.next)) {
            matrices[*group.next] = group.nextInputs;
            measured_.insert(index);
        } else if (!group.next && !group.row.starts_with("draft")) {
            measured_.insert(index);
        }
    }
    importance_ = std::make_shared<const UnitImportance>(calibration_, units, matrices);
}

void NarrowRanking::pin(const std::vector<std::string>& units, bool stays) {
    std::map<std::string, std::pair<size_t, int64_t>> rows;
    for (size_t index = 0; index < groups_.size() && !units.empty(); ++index) {
        for (int64_t slice = 0; slice < groups_[index].slices; ++slice) {
            rows.try_emplace(rowName(groups_[index], slice), index, slice);
        }
    }
    for (const std::string& unit : units) {
        const size_t colon = unit.rfind(':');
        const auto row = rows.find(colon == std::string::npos ? "" : unit.substr(0, colon));
        const int64_t index = parseSize(unit.substr(colon + 1)).value_or(INT64_MAX);
        const AxisGroup& group = groups_[row != rows.end() ? row->second.first : 0];
        if (row == rows.end() || index / group.span >= group.length) {
            const std::string example = rowName(group, 0);
            fail("There is no {} '{}'; write one such as '{}{}{}'.", group.noun, unit, example,
                 example.empty() ? "" : ":", group.length * group.span - 1);
        }
        if (pins_.try_emplace({row->second.first, row->second.second * group.length + index / group.span}, stays)
                .first->second != stays) {
            fail("The {} '{}' is both kept and removed by hand; choose one.", group.noun, unit);
        }
    }
}

Key NarrowRanking::keyOf(size_t group) const {
    const AxisGroup& own = groups_[group];
    Key key = makeKey("kept units", isMeasured(group) ? importance_->key() : Key(), method_, own.row, own.owner,
                      own.length, own.kept, own.partitions);
    for (const auto& [matrix, bias] : own.factors) {
        key =
            makeKey("factor", key, weights_[matrix.weight].values->key(), bias ? weights_[*bias].values->key() : Key());
    }
    for (auto pin = pins_.lower_bound({group, 0}); pin != pins_.end() && pin->first.first == group; ++pin) {
        key = makeKey("pin", key, pin->first.second, pin->second);
    }
    return key;
}

std::vector<float> NarrowRanking::importanceOf(Job& job, size_t group) const {
    const AxisGroup& own = groups_[group];
    std::vector<float> values;
    if (method_ == NarrowStep::Method::Layers) {
        // Without a run, the deepest layers before the last are the best guess (Gromov and others, 2024).
        for (int64_t layer = 0; layer < own.length; ++layer) {
            values.push_back(isMeasured(group)         ? importance_->of(job, static_cast<size_t>(layer)).front()
                             : layer + 1 == own.length ? 1
                                                       : 1 / static_cast<float>(layer + 1));
        }
    } else if (isMeasured(group)) {
        values = importance_->of(job, own.next.value_or(static_cast<size_t>(own.layer)));
    }
    for (int64_t slice = 0; std::ssize(values) < own.slices * own.length; ++slice) {
        const std::vector<double> strengths = strengthsByWeights(job, weights_, own, slice);
        const double total = std::accumulate(strengths.begin(), strengths.end(), 1e-300);
        std::ranges::transform(strengths, std::back_inserter(values),
                               [total](double each) { return static_cast<float>(each / total); });
    }
    return values;
}

std::vector<int64_t> NarrowRanking::orderOf(Job& job, size_t group) const {
    std::vector<float> importance = importanceOf(job, group);
    for (auto pin = pins_.lower_bound({group, 0}); pin != pins_.end() && pin->first.first == group; ++pin) {
        importance[static_cast<size_t>(pin->first.second)] = pin->second ? HUGE_VALF : -HUGE_VALF;
    }
    const int64_t length = groups_[group].length;
    std::vector<int64_t> order(importance.size());
    for (int64_t first = 0; first < std::ssize(order); first += length) {
        const std::span own(order.data() + first, static_cast<size_t>(length));
        std::iota(own.begin(), own.end(), 0);
        std::ranges::stable_sort(own, {}, [&](int64_t unit) { return importance[static_cast<size_t>(first + unit)]; });
    }
    return order;
}

std::vector<int64_t> NarrowRanking::keptOf(Job& job, size_t group) const {
    const AxisGroup& own = groups_[group];
    const std::vector<int64_t> order = orderOf(job, group);
    std::vector<int64_t> kept;
    for (int64_t slice = 0; slice < own.slices; ++slice) {
        std::vector<int64_t> toGo(static_cast<size_t>(own.partitions), (own.length - own.kept) / own.partitions);
        for (const int64_t unit : std::span(order.data() + slice * own.length, static_cast<size_t>(own.length))) {
            const bool stays = toGo[static_cast<size_t>(unit / (own.length / own.partitions))]-- <= 0;
            if (const auto pin = pins_.find({group, slice * own.length + unit});
                pin != pins_.end() && pin->second != stays) {
                fail("More {}s are {} by hand in row '{}' than the amount allows; change the amount, or choose fewer.",
                     own.noun, stays ? "removed" : "kept", rowName(own, slice));
            }
            if (stays) {
                kept.push_back(unit);
            }
        }
        std::sort(kept.end() - own.kept, kept.end());
    }
    return kept;
}

} // namespace ws
