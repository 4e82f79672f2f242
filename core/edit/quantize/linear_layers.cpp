#include "edit/quantize/linear_layers.h"

#include "base/text.h"
#include "edit/quantize/types.h"
#include "edit/quantize/unpacked.h"
#include "formats/model_files.h"
#include "model/packed/expert_layout.h"
#include "model/packed/loading_facts.h"

namespace ws {
namespace {

/// `nn.MultiheadAttention` reads its weights itself, so no loader can put a packed layer in it.
bool isInMultiheadAttention(const Model& model, const Weight& weight) {
    constexpr std::string_view output = "out_proj.weight";
    const std::string& name = weight.name;
    return name.ends_with("in_proj_weight") ||
           (name.ends_with(output) &&
            model.find(name.substr(0, name.size() - output.size()) + "in_proj_weight") != nullptr);
}

/// Without a description, a matrix may be an embedding with an unusual name, which no loader takes packed.
bool isSurelyLinear(const Model& model, const Weight& weight) {
    if (weight.part.isKnown || weight.part.isMatrix() || model.modelType.empty()) {
        return true;
    }
    const std::string last = lowerCase(lastPart(moduleOf(weight.name)));
    const auto hasWord = [&](const char* word) { return contains(last, word); };
    return std::ranges::any_of(std::array{"proj", "dense", "linear", "fc"}, hasWord) ||
           (isInNumberedBlock(weight.name) && !hasWord("emb") && !parseSize(last)) ||
           model.find(siblingOf(weight.name, "bias")) != nullptr;
}

bool isModulesMatrix(const Weight& weight) {
    return weight.values->shape().size() == 2 && lastPart(weight.name) == "weight";
}

std::vector<size_t> selectAmong(Draft& draft, const QuantizeStep& step, bool needsModules) {
    const Model& model = draft.model;
    const LoadingFacts facts(model);
    const auto onRequest = [&](const Weight& weight) {
        // transformers reads these weights itself, and puts no packed layer in their place.
        const bool isRead =
            facts.neverQuantizes(moduleOf(weight.name)) ||
            (model.hasConfig() && (weight.part.block == Block::Router || isInMultiheadAttention(model, weight)));
        const bool hasLayout = needsModules ? isModulesMatrix(weight) : weight.values->shape().size() == 2;
        return (weight.role == Role::Linear || weight.role == Role::Head) && (hasLayout || isExpertMatrix(weight)) &&
               isFloat(weight.values->dtype()) && weight.values->elements() > 0 && !isRead &&
               componentFolderOf(model.container, weight.name).empty();
    };
    const auto byDefault = [&](const Weight& weight) {
        return weight.role == Role::Linear && !weight.part.isLeftWhole() && onRequest(weight) &&
               (isExpertMatrix(weight) || isSurelyLinear(model, weight));
    };
    std::vector<size_t> selected;
    for (const TieGroup& group : selectWeights(model, step.selection, byDefault, onRequest, draft.warnings)) {
        if (group.size() == 1) {
            selected.push_back(group.front());
        } else {
            draft.notes.push_back(fmt::format("'{}' is tied, which packing would undo, so it is left alone.",
                                              model.weights[group.front()].name));
        }
    }
    return selected;
}

} // namespace

void requireLoadable(const Model& model, const QuantizeStep& step, const std::string& fact, std::string_view instead) {
    if (const LoadingFacts facts(model); facts[fact] == false) {
        const bool loadsNone = facts["bitsandbytes"] == false && facts["compressed_tensors"] == false;
        failAt(model.container.path, "transformers cannot load '{}' from {}; use {}.", model.modelType,
               runtimeOf(requireQuantizationType(step.type)).name, loadsNone ? "a cast to f16 or bf16" : instead);
    }
}

std::vector<size_t> selectLayers(Draft& draft, const QuantizeStep& step, bool needsModules) {
    std::vector<Weight>& weights = draft.model.weights;
    const std::vector<Weight> stacked = weights;
    const bool isSplit = splitExperts(draft.model);
    std::vector<size_t> selected = selectAmong(draft, step, needsModules);
    if (isSplit && !loadsExpertsAsLayers(draft.model) &&
        std::ranges::none_of(selected, [&](size_t index) { return index >= stacked.size(); })) {
        weights = stacked;
    } else if (isSplit) {
        draft.notes.emplace_back("Each expert gets tensors of its own, since transformers reads no packed stack.");
    }
    for (const size_t index : selected) {
        if (isExpertMatrix(weights[index]) && !isModulesMatrix(weights[index])) {
            refuseExperts(draft.model, step, weights[index], "a GGUF in q4_k_m or another of llama.cpp's types");
        }
    }
    return selected;
}

std::map<size_t, std::string> ownTypesAmong(const Model& model, const QuantizeStep& step,
                                            const std::vector<size_t>& selected) {
    std::map<size_t, std::string> types;
    for (const QuantizeStep::TensorType& own : step.tensorTypes) {
        const WeightTest isNamed = namedBy(model, own.glob);
        bool any = false;
        for (const size_t index : selected) {
            if (isNamed(model.weights[index])) {
                types[index] = own.type;
                any = true;
            }
        }
        if (!any) {
            failAt(model.container.path,
                   "'{}' matches no tensor that is quantized; check it against the tensors' names and the selection.",
                   own.glob);
        }
    }
    return types;
}

void noteUngrouped(Draft& draft, const std::vector<std::string>& names, int64_t group) {
    if (!names.empty()) {
        draft.notes.push_back(fmt::format("Left unquantized, since their rows do not divide into groups of {}: {}.",
                                          group, listSome(names)));
    }
}

bool loadsExpertsAsLayers(const Model& model) {
    return LoadingFacts(model)["experts"] == "modules";
}

void refuseExperts(const Model& model, const QuantizeStep& step, const Weight& expert, std::string_view instead) {
    failAt(model.container.path,
           "transformers cannot load the experts of {} as {}, such as '{}'; use {}, or skip the experts to quantize "
           "only the rest.",
           model.modelType.empty() ? "a model without a config" : "'" + model.modelType + "'",
           requireQuantizationType(step.type).label, expert.id, instead);
}

void finishPacking(Draft& draft, const QuantizeStep& step) {
    const Model& model = draft.model;
    if (std::ranges::none_of(model.weights,
                             [](const Weight& weight) { return weight.packing && weight.packing->encoder; })) {
        failAt(model.container.path,
               "no linear weight is left to quantize; check the selection, or keep the model as it is.");
    }
    std::vector<WeightTest> skips(step.selection.skip.size());
    std::ranges::transform(step.selection.skip, skips.begin(),
                           [&](const std::string& glob) { return namedBy(model, glob); });
    for (const Weight& weight : model.weights) {
        if (!weight.packing && isParameter(weight.role) && weight.tiedTo.empty() &&
            std::ranges::none_of(skips, [&](const WeightTest& test) { return test(weight); })) {
            requireFiniteValues(draft, weight);
        }
    }
}

} // namespace ws
