#include "edit/prune/sparse_gpt.h"

#include "edit/draft_calibration.h"
#include "edit/prune/magnitude_cut.h"
#include "edit/repair.h"
#include "inference/calibration/input_squares.h"

namespace ws {

std::vector<PrunerPtr> sparseGptPruners(Draft& draft, const PruneStep& step, const std::vector<size_t>& chosen,
                                        const WeightAmounts& amounts) {
    const CalibrationPtr calibration = calibrationFor(draft, draft.model, step.calibration);
    const std::map<size_t, Module> matrices = layerMatrices(calibration->network());
    Refitting refitting{makeKey("sparsegpt"), {chosen.begin(), chosen.end()}};
    std::map<size_t, Sparsity> sparsities;
    for (const size_t position : chosen) {
        const Module& module = matrices.at(position);
        const int64_t entries = module.inputs() * module.outputs();
        const auto [kept, group] = step.pattern;
        const Sparsity own = sparsities[position] =
            step.hasPattern() ? Sparsity{entries / group * (group - kept), group}
                              : Sparsity{amounts.at(position).within(
                                    entries, fmt::format("'{}'", draft.model.weights[position].name), "weights")};
        refitting.key = makeKey("as", refitting.key, position, own.pruned, own.group);
    }
    repairMatrices(
        draft, calibration, refitting,
        [sparsities](Job& job, const Module& module, const InputProducts& inputs, const Array& target) {
            return nearestSparse(job, inputs.products(), target, sparsities.at(module.position));
        },
        false);
    std::vector<PrunerPtr> pruners(chosen.size());
    std::ranges::transform(chosen, pruners.begin(), [&](size_t position) {
        const Weight& weight = draft.model.weights[position];
        const Module& module = matrices.at(position);
        if (step.hasPattern()) {
            return patternPruner(weight.values, weight.values->shape().size() - (module.isTransposed ? 2 : 1),
                                 step.pattern.kept, step.pattern.group);
        }
        const Amount zeros{sparsities[position].pruned * module.slices()};
        return magnitudePruner(std::make_shared<const PruningPool>(std::vector{weight.values}, zeros, weight.name), 0);
    });
    return pruners;
}

} // namespace ws
