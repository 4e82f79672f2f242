#include "base/text.h"
#include "edit/draft_calibration.h"
#include "edit/steps.h"
#include "edit/structure/layer_stack.h"
#include "edit/structure/mlps.h"
#include "edit/structure/narrow_ranking.h"
#include "model/config.h"
#include "tokenizer/texts.h"

namespace ws {
namespace {

std::vector<Mlp::Member> membersOf(const Mlp& mlp) {
    std::vector<Mlp::Member> members;
    for (const auto& [slot, projection] : mlp.projections) {
        for (const std::optional<Mlp::Member>& member : {projection.matrix, projection.bias}) {
            if (member) {
                members.push_back(*member);
            }
        }
    }
    return members;
}

/// Decodes the weights, and refuses one that channels cannot be cut from by itself.
void makeNarrowable(Draft& draft, const std::vector<Mlp>& mlps) {
    std::set<std::string> tied;
    for (const Weight& weight : draft.model.weights) {
        tied.insert(weight.isDropped ? "" : weight.tiedTo);
    }
    for (const Mlp& mlp : mlps) {
        for (const Mlp::Member& member : membersOf(mlp)) {
            Weight& weight = draft.model.weights[member.weight];
            draft.unpack(weight);
            if (!isWideFloat(weight.values->dtype()) || weight.values->elements() == 0 || weight.isNested()) {
                refuse("'{}' ({}, {}) is not what an MLP holds", weight.name, weight.typeName(),
                       formatShape(weight.values->shape()));
            }
            if (tied.contains(weight.ownerId())) {
                refuse("'{}' is tied, which narrowing would undo", weight.name);
            }
        }
    }
}

/// The config with `amount` taken from each key that sets a width. Several widths may follow from one key.
Architecture narrowedConfig(const Architecture& architecture, const std::vector<Mlp>& mlps, const Amount& amount) {
    std::map<std::string, int64_t> widths;
    for (const Mlp& mlp : mlps) {
        const std::string key = architecture.keyOf(mlp.axis);
        if (key.empty()) {
            refuse("its config has no key for their width");
        }
        if (!widths.contains(key)) {
            const Json stated = architecture.setting(key);
            widths[key] = asSize(&stated).value_or(architecture.size(mlp.axis, mlp.layer));
        }
    }
    Architecture narrowed = architecture;
    for (const auto& [key, width] : widths) {
        if (amount.of(width) >= width) {
            refuse("removing {} of {} would leave none", amount.text(), countOf(width, "channel"));
        }
        narrowed = narrowed.with(key, width - amount.of(width));
    }
    return narrowed;
}

MlpTensors tensorsOf(const Model& model, const Mlp& mlp, int64_t width) {
    MlpTensors tensors{.width = width};
    for (const auto& [slot, projection] : mlp.projections) {
        const Mlp::Member member = projection.matrix.value_or(Mlp::Member());
        const Weight& weight = model.weights[member.weight];
        const MlpTensors::Matrix matrix{weight.values, member.place,
                                        projection.bias ? model.weights[projection.bias->weight].values : nullptr};
        if (slot == Slot::Down) {
            tensors.name = weight.name;
            tensors.contracting = matrix;
            tensors.contractingPosition = member.weight;
        } else {
            tensors.expanding.push_back(matrix);
        }
    }
    return tensors;
}

using Ranking = std::function<KeptIndicesPtr(const MlpTensors&, int64_t kept)>;

/// The weights alone are a poor guide: on SmolLM2, BERT and RoBERTa they choose far worse than chance does.
Ranking rankingFor(const NarrowStep& step, Draft& draft, const std::vector<Mlp>& mlps) {
    if (step.byWeights) {
        draft.warnings.emplace_back("The channels are ranked by their weights alone, which usually ruins a model until "
                                    "it is trained again.");
        return rankByWeights;
    }
    if (!step.calibration.text.empty()) {
        readProse(step.calibration.text); // A text that cannot be read is an error, unlike a model that cannot be run.
    }
    CalibrationPtr calibration;
    try {
        calibration = calibrationFor(draft, draft.model, step.calibration);
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& error) {
        draft.notes.emplace_back("This model cannot be run on a text, so only channels whose weights are all but zero "
                                 "can be removed.");
        return [why = std::string(error.what())](const MlpTensors& mlp, int64_t kept) {
            return rankDeadChannels(mlp, kept, why);
        };
    }
    std::set<size_t> contracting;
    for (const Mlp& mlp : mlps) {
        contracting.insert(mlp.projections.at(Slot::Down).matrix.value_or(Mlp::Member()).weight);
    }
    const auto inputs = std::make_shared<const InputSquares>(calibration, contracting, InputSquares::Edit());
    return [inputs](const MlpTensors& mlp, int64_t kept) { return rankByActivations(mlp, kept, inputs); };
}

void narrowMlps(const NarrowStep& step, Draft& draft, const Architecture& architecture) {
    Model& model = draft.model;
    // This fails unless the config's depth is that of the weights.
    findLayerStack(model, architecture);
    std::vector<Mlp> mlps = findMlps(model, architecture);
    if (mlps.empty()) {
        refuse("it has none");
    }
    const Architecture narrowed = narrowedConfig(architecture, mlps, step.amount);
    std::erase_if(mlps, [&](const Mlp& mlp) {
        return narrowed.size(mlp.axis, mlp.layer) == architecture.size(mlp.axis, mlp.layer);
    });
    if (mlps.empty()) {
        draft.notes.push_back(
            fmt::format("{} of the channels is none, so the MLPs keep their width.", step.amount.text()));
        return;
    }
    makeNarrowable(draft, mlps);
    const Ranking rank = rankingFor(step, draft, mlps);
    std::map<std::tuple<Block, int64_t, int64_t>, int64_t> counts;
    for (const Mlp& mlp : mlps) {
        const MlpTensors tensors = tensorsOf(model, mlp, architecture.size(mlp.axis, mlp.layer));
        const KeptIndicesPtr kept = rank(tensors, narrowed.size(mlp.axis, mlp.layer));
        for (const auto& [index, place] : membersOf(mlp)) {
            Weight& weight = model.weights[index];
            weight.values = narrowedTensor(weight.values, place, kept);
            weight.reference = narrowedTensor(weight.reference, place, kept);
        }
        counts[{mlp.block, tensors.width, kept->count}] += tensors.contracting.place.experts;
    }
    writeConfig(model, narrowed.wholeConfig(readConfig(model)));
    dropTrainingState(draft);
    for (const auto& [kind, count] : counts) {
        const auto [block, width, kept] = kind;
        const char* noun = block == Block::Mlp ? "MLP" : block == Block::Experts ? "expert" : "shared expert";
        draft.removals.parts.push_back(fmt::format("{} of the {} in {}", formatCount(width - kept),
                                                   countOf(width, "hidden channel"), countOf(count, noun)));
    }
}

} // namespace

void NarrowStep::describe(Draft& draft) const {
    try {
        narrowMlps(*this, draft, requireArchitecture(draft.model, "narrow the MLPs"));
    } catch (const Refusal& reason) {
        failAt(draft.model.container.path, "Weightscope cannot narrow the MLPs of this '{}' model, since {}.",
               draft.model.modelType, reason.what());
    }
}

} // namespace ws
