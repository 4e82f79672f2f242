#include "edit/structure/layer_choice.h"

#include "edit/draft_calibration.h"
#include "edit/repair.h"
#include "edit/steps.h"

#include <numeric>

namespace ws {
namespace {

void dropThese(Draft& draft, const std::set<int64_t>& layers) {
    DropLayersStep{fmt::format("{}", fmt::join(layers, ","))}.describe(draft);
}

void repairAround(Draft& draft, const NarrowStep& step, const Network& network, const std::set<int64_t>& dropped) {
    Refitting refitting{.key = makeKey("without layers", std::vector(dropped.begin(), dropped.end())),
                        .droppedLayers = dropped};
    for (int64_t layer = std::max<int64_t>(*dropped.begin() - 1, 0); layer < network.depth(); ++layer) {
        for (const Module& module : network.layers[static_cast<size_t>(layer)].modules) {
            const bool addsToStates = module.part.slot == Slot::Down || module.part.slot == Slot::Output;
            if (addsToStates && module.part.block != Block::Experts && !dropped.contains(layer) &&
                (layer > *dropped.begin() || module.part.slot == Slot::Down || module.part.block == Block::Recurrent)) {
                draft.unpack(draft.model.weights[module.position]);
                refitting.positions.insert(module.position);
            }
        }
    }
    std::erase_if(refitting.positions,
                  [&](size_t position) { return !isWideFloat(draft.model.weights[position].values->dtype()); });
    repairMatrices(
        draft, calibrationFor(draft, draft.model, step.calibration), refitting,
        [](Job&, const Module&, const InputProducts&, const Array& target) { return target; }, true);
}

} // namespace

std::set<int64_t> chooseLayers(const Draft& draft, const NarrowRanking& ranking) {
    const AxisGroup& group = ranking.groups().front();
    // This refuses more choices by hand than the amount allows.
    ranking.keptOf(draft.job, 0);
    std::set<int64_t> dropped;
    std::exception_ptr refusal;
    for (const int64_t layer : ranking.orderOf(draft.job, 0)) {
        if (std::ssize(dropped) == group.length - group.kept) {
            return dropped;
        }
        dropped.insert(layer);
        try {
            Draft trial = draft;
            dropThese(trial, dropped);
        } catch (const Error&) {
            if (ranking.isChosenByHand(0, layer)) {
                throw;
            }
            refusal = std::current_exception();
            dropped.erase(layer);
        }
        if (refusal && dropped.contains(layer) && ranking.isChosenByHand(0, layer)) {
            break;
        }
    }
    std::rethrow_exception(refusal);
}

void removeLayers(Draft& draft, const NarrowStep& step, const NarrowRanking& ranking) {
    const std::set<int64_t> dropped = chooseLayers(draft, ranking);
    if (ranking.calibration() && step.repairs) {
        repairAround(draft, step, ranking.calibration()->network(), dropped);
    }
    draft.notes.push_back(fmt::format("These layers go: {}.", fmt::join(dropped, ", ")));
    dropThese(draft, dropped);
}

} // namespace ws
