#include "base/text.h"
#include "edit/steps.h"
#include "edit/structure/layer_stack.h"
#include "edit/structure/narrow_ranking.h"
#include "model/config.h"

namespace ws {
namespace {

/// A linear module of an MLP.
struct Projection {
    Weight* weight;
    Weight* bias;     ///< Null unless it has an entry for each hidden channel
    size_t dimension; ///< The weight's that counts those channels

    int64_t width() const { return weight->values->shape()[dimension]; }
};

/// Decodes the weight, and fails unless channels can be cut from it alone.
void makeNarrowable(Draft& draft, Weight& weight, size_t rank) {
    const Model& model = draft.model;
    draft.unpack(weight);
    const Tensor& values = *weight.values;
    if (!isWideFloat(values.dtype()) || values.shape().size() != rank || values.elements() == 0 || weight.isNested()) {
        failAt(model.container.path, "'{}' ({}, {}) is not what an MLP holds; narrow the original model.", weight.name,
               weight.typeName(), formatShape(values.shape()));
    }
    if (!weight.tiedTo.empty() || std::ranges::find(model.weights, weight.id, &Weight::tiedTo) != model.weights.end()) {
        failAt(model.container.path, "'{}' is tied, which narrowing would undo; prune by magnitude instead.",
               weight.name);
    }
}

Projection projectionOf(Draft& draft, const LayerStack& stack, size_t number, std::string_view module, bool expands) {
    Model& model = draft.model;
    const std::string prefix = fmt::format("{}.", module);
    Projection projection{nullptr, nullptr, 0};
    for (const auto& [name, index] : stack.layers[number]) {
        if (name == prefix + "weight") {
            projection.weight = &model.weights[index];
        } else if (name == prefix + "bias") {
            projection.bias = expands ? &model.weights[index] : nullptr;
        } else if (name.starts_with(prefix) && !isQuantizationSideData(name)) {
            failAt(model.container.path, "it is not known how to narrow '{}'; drop it first.",
                   model.weights[index].name);
        }
    }
    if (projection.weight == nullptr) {
        failAt(model.container.path, "it has no '{}{}.{}weight'; start from the whole model.", stack.prefix, number,
               prefix);
    }
    makeNarrowable(draft, *projection.weight, 2);
    if (projection.bias != nullptr) {
        makeNarrowable(draft, *projection.bias, 1);
    }
    projection.dimension = expands == projection.weight->conv1d ? 1 : 0;
    return projection;
}

std::vector<Projection> mlpOf(Draft& draft, const LayerStack& stack, size_t number) {
    std::vector<Projection> mlp;
    for (const Slot slot : {Slot::Gate, Slot::Up, Slot::Down}) {
        for (const auto& [name, index] : stack.layers[number]) {
            const Part& part = draft.model.weights[index].part;
            if (part.block == Block::Experts || part.slot == Slot::GateUp) {
                failAt(draft.model.container.path, "it is not known how to narrow '{}'.", name);
            }
            if (part.is(Block::Mlp, slot) && part.isKnown && name.ends_with(".weight")) {
                mlp.push_back(projectionOf(draft, stack, number, moduleOf(name), slot != Slot::Down));
            }
        }
    }
    if (mlp.size() < 2) {
        failAt(draft.model.container.path, "it has no whole MLP in '{}{}'.", stack.prefix, number);
    }
    return mlp;
}

void requireWidth(const Model& model, const Weight* weight, size_t dimension, int64_t width) {
    if (weight != nullptr && weight->values->shape()[dimension] != width) {
        failAt(model.container.path, "'{}' is {}, and its MLP should have {}; mend the config or the weight first.",
               weight->name, formatShape(weight->values->shape()), countOf(width, "hidden channel"));
    }
}

MlpTensors tensorsOf(const Model& model, const std::vector<Projection>& mlp) {
    MlpTensors tensors{mlp.back().weight->name, mlp.back().width()};
    for (const auto& [weight, bias, dimension] : mlp) {
        tensors.expanding.push_back({weight->values, {dimension}, bias != nullptr ? bias->values : nullptr});
    }
    tensors.contracting = tensors.expanding.back();
    tensors.expanding.pop_back();
    tensors.contractingPosition = static_cast<size_t>(mlp.back().weight - model.weights.data());
    return tensors;
}

using Ranking = std::function<KeptIndicesPtr(const MlpTensors&, int64_t kept)>;

/// The weights alone are a poor guide: on SmolLM2, BERT and RoBERTa they choose far worse than chance does.
Ranking rankingFor(const NarrowStep& step, Draft& draft, std::set<size_t> contracting) {
    if (step.byWeights) {
        draft.warnings.emplace_back("The channels are ranked by their weights alone, which usually ruins a model until "
                                    "it is trained again.");
        return rankByWeights;
    }
    std::string text = readCalibrationText(step.text);
    Network network;
    try {
        network = networkOf(draft.job, draft.model);
        calibrationTokenizer(draft.job, draft.model);
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& error) {
        draft.notes.emplace_back("This model cannot be run on a text, so only channels whose weights are all but zero "
                                 "can be removed.");
        return [why = std::string(error.what())](const MlpTensors& mlp, int64_t kept) {
            return rankDeadChannels(mlp, kept, why);
        };
    }
    draft.notes.push_back(fmt::format("The channels are ranked by what they add to the output on {}.",
                                      step.text.empty() ? "the built-in text" : step.text));
    const auto calibration = std::make_shared<const Calibration>(
        std::move(network), draft.model, std::move(text), step.context, std::move(contracting), Calibration::Edit());
    return [calibration](const MlpTensors& mlp, int64_t kept) { return rankByActivations(mlp, kept, calibration); };
}

void narrow(const std::vector<Projection>& mlp, const KeptIndicesPtr& kept) {
    const auto cut = [&](Weight& weight, size_t dimension) {
        weight.values = narrowedTensor(weight.values, {dimension}, kept);
        weight.reference = narrowedTensor(weight.reference, {dimension}, kept);
    };
    for (const auto& [weight, bias, dimension] : mlp) {
        cut(*weight, dimension);
        if (bias != nullptr) {
            cut(*bias, 0);
        }
    }
}

} // namespace

void NarrowStep::describe(Draft& draft) const {
    Model& model = draft.model;
    const Architecture architecture = requireArchitecture(model, "narrow the MLPs");
    if (architecture.keyOf("mlp").empty() || architecture.depthOf(Stack::Encoder) > 0) {
        failAt(model.container.path, "Weightscope cannot narrow the MLPs of the architecture '{}'.", model.modelType);
    }
    const LayerStack stack = findLayerStack(model, architecture);
    std::vector<std::vector<Projection>> mlps;
    mlps.reserve(stack.layers.size());
    for (size_t number = 0; number < stack.layers.size(); ++number) {
        mlps.push_back(mlpOf(draft, stack, number));
    }
    const int64_t width = architecture.size("mlp");
    for (const std::vector<Projection>& mlp : mlps) {
        for (const Projection& projection : mlp) {
            requireWidth(model, projection.weight, projection.dimension, width);
            requireWidth(model, projection.bias, 0, width);
        }
    }
    const int64_t kept = width - amount.of(width);
    if (kept < 1) {
        failAt(model.container.path, "removing {} of an MLP's {} would leave none; remove fewer.", amount.text(),
               countOf(width, "channel"));
    }
    if (kept == width) {
        draft.notes.push_back(
            fmt::format("{} of {} is none, so the MLPs keep their width.", amount.text(), countOf(width, "channel")));
        return;
    }
    std::set<size_t> contracting;
    for (const std::vector<Projection>& mlp : mlps) {
        contracting.insert(tensorsOf(model, mlp).contractingPosition);
    }
    const Ranking rank = rankingFor(*this, draft, std::move(contracting));
    for (const std::vector<Projection>& mlp : mlps) {
        narrow(mlp, rank(tensorsOf(model, mlp), kept));
    }
    writeConfig(model, architecture.with(architecture.keyOf("mlp"), kept).wholeConfig(readConfig(model)));
    dropTrainingState(draft);
    draft.removals.parts.push_back(fmt::format("{} of the {} in {}", formatCount(width - kept),
                                               countOf(width, "hidden channel"), countOf(std::ssize(mlps), "MLP")));
}

} // namespace ws
