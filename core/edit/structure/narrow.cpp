#include "base/text.h"
#include "edit/quantize/calibrated.h"
#include "edit/repair.h"
#include "edit/structure/layer_choice.h"
#include "edit/structure/layer_stack.h"
#include "model/config.h"

#include <numeric>

namespace ws {
namespace {

using KeptIndicesPtr = std::shared_ptr<const KeptIndices>;

struct KeptUnits {
    std::vector<int64_t> indices;

    size_t heapBytes() const { return indices.capacity() * sizeof(int64_t); }
};

KeptIndicesPtr keptIndicesOf(const std::shared_ptr<const NarrowRanking>& ranking, size_t group) {
    const Key key = ranking->keyOf(group);
    return std::make_shared<const KeptIndices>(key, ranking->groups()[group].kept, [key, ranking, group](Job& job) {
        return job.cache().get(key, [&] { return KeptUnits{ranking->keptOf(job, group)}; })->indices;
    });
}

/// Gives each matrix that reads the units what is nearest to it without those that go.
void repairReaders(Draft& draft, const NarrowRanking& ranking, const std::map<size_t, KeptIndicesPtr>& kept) {
    Refitting refitting{makeKey("fewer units")};
    std::map<size_t, std::pair<KeptIndicesPtr, int64_t>> readers;
    for (const auto& [index, units] : kept) {
        if (const AxisGroup& group = ranking.groups()[index]; group.next && ranking.isMeasured(index)) {
            readers[*group.next] = {units, group.nextInputs.length};
            refitting.positions.insert(*group.next);
            refitting.key = makeKey("with", refitting.key, *group.next, units->key);
        }
    }
    // A block's first convolution keeps all its inputs, and makes up for their errors.
    for (const auto& [index, units] : kept) {
        const size_t first = ranking.groups()[index].members.front().weight;
        if (const Shape& shape = draft.model.weights[first].values->shape();
            shape.size() == 4 && refitting.positions.insert(first).second) {
            readers[first] = {
                std::make_shared<const KeptIndices>(Key(), 1, [](Job&) { return std::vector<int64_t>{0}; }),
                elementCount(shape) / shape.front()};
        }
    }
    const auto repair = [readers](Job& job, const Module& module, const InputProducts& inputs, const Array& target) {
        const auto& [units, length] = readers.at(module.position);
        const std::vector<int64_t> all = units->choose(job);
        std::vector<int64_t> columns(static_cast<size_t>(units->count * length));
        for (int64_t index = 0; index < units->count; ++index) {
            const auto first = columns.begin() + index * length;
            std::iota(first, first + length,
                      all[static_cast<size_t>(module.slice.value_or(0) * units->count + index)] * length);
        }
        return nearestWithColumns(job, module, inputs, target, columns);
    };
    repairMatrices(draft, ranking.calibration(), refitting, repair, true);
}

/// Names depend on the choice, so the model is run at once.
void renumberOwnWeights(Draft& draft, const AxisGroup& group, const KeptIndices& kept) {
    const std::vector<int64_t> units = kept.choose(draft.job);
    for (const auto& [unit, position] : group.ownWeights) {
        const auto place = std::ranges::lower_bound(units, unit);
        if (place == units.end() || *place != unit) {
            draft.names.drop(draft.model, position);
            continue;
        }
        std::string name = draft.model.weights[position].name;
        const std::string number = fmt::format(".{}.", unit);
        draft.names.rename(draft.model, position,
                           name.replace(name.rfind(number), number.size(), fmt::format(".{}.", place - units.begin())));
    }
}

void reportRemovals(Draft& draft, const NarrowStep& step, const std::vector<AxisGroup>& groups) {
    std::map<std::tuple<std::string_view, int64_t, int64_t>, int64_t> counts;
    for (const AxisGroup& group : groups) {
        if (group.kept < group.length) {
            counts[{group.owner, group.length * group.span, (group.length - group.kept) * group.span}] += group.slices;
        }
    }
    for (const auto& [kind, count] : counts) {
        const auto [owner, length, removed] = kind;
        const std::string part =
            fmt::format("{} of the {}", formatCount(removed), countOf(length, groups.front().noun));
        draft.removals.parts.push_back(fmt::format("{} in {}", part, countOf(count, owner)));
        if (step.multiple == 1 && owner != "shared expert" && removed != step.amount.of(length)) {
            draft.warnings.push_back(
                fmt::format("{} go, which is the nearest to {} that the model can have.", part, step.amount.text()));
        }
    }
}

} // namespace

void NarrowStep::describe(Draft& draft) const {
    Model& model = draft.model;
    const Narrowing narrowing = findNarrowing(draft.job, model, *this);
    const std::vector<AxisGroup>& groups = narrowing.groups;
    if (removed.empty() &&
        std::ranges::all_of(groups, [](const AxisGroup& group) { return group.kept == group.length; })) {
        draft.notes.push_back(fmt::format("{} of the {}s is none, so all stay.", amount.text(), groups.front().noun));
        return;
    }
    const auto ranking = std::make_shared<const NarrowRanking>(draft, *this, groups);
    if (ranking->calibration()) {
        recordCalibration(model, methodName(), ranking->calibration()->dataHash());
    }
    if (method == Method::Layers) {
        removeLayers(draft, *this, *ranking);
        return;
    }
    std::map<size_t, KeptIndicesPtr> chosen;
    for (size_t index = 0; index < groups.size(); ++index) {
        if (groups[index].kept < groups[index].length || !removed.empty()) {
            chosen[index] = keptIndicesOf(ranking, index);
        }
    }
    if (ranking->calibration() && repairs) {
        repairReaders(draft, *ranking, chosen);
    }
    for (const auto& [index, units] : chosen) {
        for (const auto& [position, place] : groups[index].members) {
            Weight& weight = model.weights[position];
            weight.values = narrowedTensor(weight.values, place, units);
            weight.reference = narrowedTensor(weight.reference, place, units);
        }
        if (!groups[index].ownWeights.empty()) {
            renumberOwnWeights(draft, groups[index], *units);
        }
    }
    if (narrowing.narrowed) {
        writeConfig(model, narrowing.narrowed->wholeConfig(readConfig(model)));
    } else {
        model.container.metadata[ownShapesMetadataKey] = "true";
        draft.notes.emplace_back("No config holds a residual network's inner widths, so from_pretrained does not load "
                                 "the result. The export gives the line that does.");
    }
    dropTrainingState(draft);
    reportRemovals(draft, *this, groups);
}

} // namespace ws
