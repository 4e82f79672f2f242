#include "edit/prune/prune_step.h"

#include "analysis/compare/difference.h"
#include "analysis/statistics/distribution.h"
#include "edit/draft_calibration.h"
#include "edit/prune/estimate.h"
#include "edit/prune/matrix_layout.h"
#include "edit/prune/offsets.h"
#include "edit/prune/sparse_gpt.h"
#include "edit/prune/spread.h"
#include "edit/prune/stack.h"
#include "edit/prune/wanda.h"
#include "edit/quantize/calibrated.h"
#include "inference/calibration/input_squares.h"

namespace ws {
namespace {

using Method = PruneStep::Method;

bool canPrune(const Weight& weight) {
    return isWideFloat(weight.values->dtype()) && weight.values->elements() > 0 && !weight.isNested();
}

bool prunedByDefault(const Weight& weight) {
    return canPrune(weight) && (weight.role == Role::Linear || weight.role == Role::Convolution) &&
           !weight.part.isLeftWhole();
}

void addMethod(Draft& draft, Weight& weight, const PrunerPtr& pruner) {
    std::shared_ptr<PruningStack>& stack = draft.prunings[weight.id];
    stack = stack ? stack : std::make_shared<PruningStack>();
    weight.values = stack->add({weight.id, pruner}, weight.values);
}

void addMethod(Draft& draft, const TieGroup& group, const PrunerPtr& pruner) {
    for (const size_t index : group) {
        addMethod(draft, draft.model.weights[index], pruner);
    }
}

ValueCheck emptiedLayersCheck(std::shared_ptr<const PruningPool> pool,
                              std::vector<std::pair<std::string, TensorPtr>> pruned) {
    return [pool = std::move(pool), pruned = std::move(pruned)](Job& job) -> std::vector<std::string> {
        for (const TensorPtr& member : pool->members) {
            distributionOf(job, *member, pool->backend); // The estimates would count them on the CPU.
        }
        constexpr double nearlyEmpty = 0.1;
        std::vector<double> shares;
        double kept = 0;
        double all = 0;
        for (const auto& [name, tensor] : pruned) {
            const double left = estimateMagnitudes(job, *tensor)->count();
            shares.push_back(left / static_cast<double>(tensor->elements()));
            kept += left;
            all += static_cast<double>(tensor->elements());
        }
        std::vector<std::string> emptied;
        for (size_t member = 0; member < pruned.size(); ++member) {
            if (shares[member] < nearlyEmpty && shares[member] < kept / all / 2) {
                emptied.push_back(fmt::format("{} ({:.1f}% left)", pruned[member].first, 100 * shares[member]));
            }
        }
        if (emptied.empty()) {
            return {};
        }
        return {fmt::format("The global threshold nearly empties {}; skip those, or prune each tensor by itself.",
                            listSome(emptied))};
    };
}

void prunePool(Draft& draft, const PruneStep& step, std::span<const TieGroup> groups) {
    std::vector<TensorPtr> members;
    for (const TieGroup& group : groups) {
        members.push_back(draft.model.weights[group.front()].values);
    }
    const Weight& first = draft.model.weights[groups.front().front()];
    const std::string label =
        groups.size() == 1 ? fmt::format("'{}'", first.name) : fmt::format("The {} tensors", groups.size());
    const auto pool = std::make_shared<const PruningPool>(std::move(members), step.amount, label, draft.backend);
    const uint64_t salt = saltOf(step.seed, first.id);
    std::vector<std::pair<std::string, TensorPtr>> pruned;
    for (size_t member = 0; member < groups.size(); ++member) {
        addMethod(draft, groups[member],
                  step.isRandom() ? randomPruner(pool, member, salt) : magnitudePruner(pool, member));
        const Weight& weight = draft.model.weights[groups[member].front()];
        pruned.emplace_back(weight.name, weight.values);
    }
    if (groups.size() > 1 && !step.isRandom()) {
        draft.checks.push_back(emptiedLayersCheck(pool, std::move(pruned)));
    }
}

/// Empty where the weight has none that suits the step. The step's dimension is that of each expert's own matrix.
std::optional<size_t> dimensionOf(const PruneStep& step, const MatrixLayouts& layouts, const Weight& weight) {
    const MatrixLayout layout = layouts.of(weight);
    const auto first = static_cast<int64_t>(layout.firstDimension);
    const int64_t rank = std::ssize(layout.shape);
    int64_t dimension = 0;
    if (step.dimension) {
        dimension = *step.dimension < 0 ? *step.dimension + rank : std::min(*step.dimension, rank) + first;
    } else if (const std::optional<size_t> usual = step.takesChannels() ? layout.outputs : layout.inputs) {
        dimension = static_cast<int64_t>(*usual);
    } else {
        fail("It is not known which dimension of the experts in '{}' holds their outputs; give the dimension to prune.",
             weight.name);
    }
    if (dimension < first || dimension >= rank) {
        return std::nullopt;
    }
    const auto found = static_cast<size_t>(dimension);
    const bool suits = step.takesChannels() ? rank > 1 : layout.shape[found] % step.pattern.group == 0;
    return suits ? std::optional(found) : std::nullopt;
}

void leaveUnsuitable(Draft& draft, const PruneStep& step, std::vector<TieGroup>& groups) {
    const MatrixLayouts layouts(draft.model);
    std::vector<std::string> left;
    std::erase_if(groups, [&](const TieGroup& group) {
        const Weight& weight = draft.model.weights[group.front()];
        const bool suits = dimensionOf(step, layouts, weight).has_value();
        if (!suits) {
            left.push_back(weight.name);
        }
        return !suits;
    });
    const std::string lack = step.takesChannels()
                                 ? "fewer than two dimensions, or not the one asked for"
                                 : fmt::format("no such dimension that divides into groups of {}", step.pattern.group);
    if (groups.empty()) {
        failAt(draft.model.container.path, "every chosen tensor has {}; choose another dimension or other tensors.",
               lack);
    }
    if (!left.empty()) {
        draft.warnings.push_back(fmt::format("These are left alone, having {}: {}.", lack, listSome(left)));
    }
}

void pruneChannels(Draft& draft, const PruneStep& step, const std::vector<TieGroup>& groups) {
    const OffsetFinder finder(draft.model);
    const MatrixLayouts layouts(draft.model);
    std::vector<std::string> offsetNames;
    for (const TieGroup& group : groups) {
        const Weight& weight = draft.model.weights[group.front()];
        const MatrixLayout layout = layouts.of(weight);
        const ChannelRule rule{weight.values,
                               dimensionOf(step, layouts, weight).value_or(0),
                               step.amount,
                               step.norm,
                               step.isRandom() ? std::optional(saltOf(step.seed, weight.id)) : std::nullopt,
                               weight.name,
                               layout.firstDimension > 0 ? layout.shape.front() : 1};
        addMethod(draft, group, channelPruner(rule, false));
        if (rule.dimension != layout.outputs) {
            continue;
        }
        for (const size_t index : finder.offsetsOf(group, rule.experts * layout.shape[rule.dimension])) {
            offsetNames.push_back(draft.model.weights[index].name);
            if (step.masksOffsets) {
                draft.unpack(draft.model.weights[index]);
                addMethod(draft, draft.model.weights[index], channelPruner(rule, true));
            }
        }
    }
    if (step.masksOffsets && finder.normsComeFirst()) {
        draft.warnings.emplace_back("This model's batch norms come before its convolutions, so they are not masked.");
    } else if (step.masksOffsets && offsetNames.empty()) {
        draft.warnings.emplace_back("No bias or batch norm was found for these channels, so none is masked.");
    }
    if (!offsetNames.empty()) {
        draft.notes.push_back(
            step.masksOffsets
                ? fmt::format("The same channels are masked in {}.", listSome(offsetNames))
                : fmt::format("A zeroed channel still emits its bias and its batch norm's offset, as in {}. Mask the "
                              "biases too to silence it.",
                              offsetNames.front()));
    }
}

/// Leaves out the weights whose inputs a calibration does not see, or fails if a person has named them.
void leaveUnseen(Draft& draft, const PruneStep& step, std::vector<TieGroup>& groups) {
    const std::map<size_t, Module> matrices =
        layerMatrices(calibrationFor(draft, draft.model, step.calibration)->network());
    std::vector<std::string> left;
    std::erase_if(groups, [&](const TieGroup& group) {
        const auto found = matrices.find(group.front());
        const bool isSeen =
            found != matrices.end() && (found->second.isConvolution() ? !step.isWanda() && !step.hasPattern()
                                                                      : step.isWanda() || found->second.isProjected());
        if (!isSeen) {
            left.push_back(draft.model.weights[group.front()].name);
        }
        return !isSeen;
    });
    if (groups.empty() || (!left.empty() && !step.selection.only.empty())) {
        fail("This method takes only the linear weights within a model's layers, and '{}' is not one; skip it, or use "
             "l1.",
             left.front());
    }
    if (!left.empty()) {
        draft.notes.push_back(
            fmt::format("These are not linear weights within the layers, and stay whole: {}.", listSome(left)));
    }
}

/// Wanda, SparseGPT, and magnitudes with an amount for each layer.
void pruneByRunning(Draft& draft, const PruneStep& step, const std::vector<TieGroup>& groups) {
    std::vector<size_t> owners;
    WeightAmounts amounts;
    for (const TieGroup& group : groups) {
        amounts[owners.emplace_back(group.front())] = step.amount;
    }
    if (step.spreads) {
        amounts = amountsBySensitivity(draft, step, owners);
    }
    recordCalibration(draft.model,
                      step.isWanda()        ? "wanda"
                      : step.isCalibrated() ? "sparsegpt"
                                            : "spread",
                      calibrationFor(draft, draft.model, step.calibration)->dataHash());
    const std::vector<PrunerPtr> pruners =
        !step.isCalibrated() ? std::vector<PrunerPtr>()
                             : (step.isWanda() ? wandaPruners : sparseGptPruners)(draft, step, owners, amounts);
    for (size_t member = 0; member < groups.size(); ++member) {
        if (!step.isCalibrated()) {
            prunePool(draft, {amounts[owners[member]]}, std::span(groups).subspan(member, 1));
            continue;
        }
        const TensorPtr updated = draft.model.weights[owners[member]].values;
        for (const size_t index : groups[member]) {
            draft.model.weights[index].values = updated;
        }
        addMethod(draft, groups[member], pruners[member]);
    }
}

/// Opening compares only samples of a tie that is stored twice, and pruning gives both sides one mask.
void checkTies(Draft& draft, const std::vector<TieGroup>& groups) {
    for (const TieGroup& group : groups) {
        const Weight& owner = draft.model.weights[group.front()];
        for (const size_t index : group) {
            const Weight& copy = draft.model.weights[index];
            if (copy.reference->key() == owner.reference->key() ||
                copy.reference->shape() != owner.reference->shape()) {
                continue;
            }
            draft.checks.emplace_back([owner, copy](Job& job) -> std::vector<std::string> {
                const int64_t unequal = differenceOf(job, *owner.reference, *copy.reference).unequal;
                if (unequal == 0) {
                    return {};
                }
                return {fmt::format("'{}' is pruned as a tied copy of '{}', but differs from it in {}; set "
                                    "tie_word_embeddings to false in the config to prune them apart.",
                                    copy.name, owner.name, countOf(unequal, "value"))};
            });
        }
    }
}

/// Such a layer divides this tensor by its norms, and multiplies it by a gain.
bool isWeightNormDirection(const Weight& weight) {
    return weight.name.ends_with(".weight_v") || weight.name.ends_with(".parametrizations.weight.original1");
}

void mentionWeightNorm(Draft& draft, const PruneStep& step, const std::vector<TieGroup>& groups) {
    std::vector<std::string> taken;
    for (const TieGroup& group : groups) {
        if (const Weight& weight = draft.model.weights[group.front()]; isWeightNormDirection(weight)) {
            taken.push_back(weight.name);
        }
    }
    if (!taken.empty() && step.takesChannels()) {
        draft.warnings.push_back(
            fmt::format("Weight normalization divides these by their norms, so a zeroed channel can give NaN: {}.",
                        listSome(taken)));
    }
    const auto left = std::ranges::find_if(draft.model.weights, isWeightNormDirection);
    if (taken.empty() && step.selection.only.empty() && left != draft.model.weights.end()) {
        draft.notes.push_back(fmt::format(
            "Weight-normalized layers, such as {}, are left alone: their stored values are not their weights.",
            left->name));
    }
}

} // namespace

void PruneStep::describe(Draft& draft) const {
    Model& model = draft.model;
    std::vector<TieGroup> groups = selectWeights(model, selection, prunedByDefault, canPrune, draft.warnings);
    if (groups.empty()) {
        failAt(model.container.path, "no linear or convolution weight is left to prune; name the tensors to take.");
    }
    if (takesChannels() || hasPattern()) {
        leaveUnsuitable(draft, *this, groups);
    }
    if (isCalibrated()) {
        leaveUnseen(draft, *this, groups);
    }
    checkTies(draft, groups);
    mentionWeightNorm(draft, *this, groups);
    for (const TieGroup& group : groups) {
        for (const size_t index : group) {
            draft.unpack(model.weights[index]);
        }
    }
    if (takesChannels()) {
        pruneChannels(draft, *this, groups);
    } else if (runsModel()) {
        pruneByRunning(draft, *this, groups);
    } else if (method == Method::Pattern) {
        const MatrixLayouts layouts(model);
        for (const TieGroup& group : groups) {
            const Weight& weight = model.weights[group.front()];
            addMethod(draft, group,
                      patternPruner(weight.values, dimensionOf(*this, layouts, weight).value_or(0), pattern.kept,
                                    pattern.group));
        }
    } else {
        const size_t poolSize = global ? groups.size() : 1;
        for (size_t first = 0; first < groups.size(); first += poolSize) {
            prunePool(draft, *this, std::span(groups).subspan(first, poolSize));
        }
    }
    draft.notes.emplace_back("Zeros take as much space as other values, so they do not shrink the file. Removing "
                             "channels or layers does, and so does quantizing.");
}

} // namespace ws
