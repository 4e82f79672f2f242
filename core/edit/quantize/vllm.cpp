#include "edit/quantize/vllm.h"

#include "base/text.h"
#include "edit/quantize/linear_layers.h"
#include "model/config.h"
#include "model/packed/fused_layers.h"
#include "model/packed/loading_facts.h"
#include "model/packed/module_names.h"
#include "model/parts.h"

namespace ws {
namespace {

bool generatesText(const Model& model) {
    const Json config = readConfig(model);
    return isCausalLanguageModel(config) ||
           (config.contains("text_config") && modelClass(config).ends_with("ForConditionalGeneration"));
}

/// Higher is more precise. No type stands for a weight that stays whole.
int precisionOf(std::optional<LinearType> type) {
    return !type ? 3 : *type == LinearType::Int8 ? 2 : *type == LinearType::Fp8 ? 1 : 0;
}

WeightTest namedByAny(const Model& model, const std::vector<std::string>& globs) {
    std::vector<WeightTest> tests(globs.size());
    std::ranges::transform(globs, tests.begin(), [&](const std::string& glob) { return namedBy(model, glob); });
    return [tests = std::move(tests)](const Weight& weight) {
        return std::ranges::any_of(tests, [&](const WeightTest& test) { return test(weight); });
    };
}

/// The weight's name, and those of the tensors that packing it makes.
std::vector<std::string> storedNamesOf(const Weight& weight) {
    if (weight.isDropped || !weight.tiedTo.empty()) {
        return {};
    }
    std::vector<std::string> names{weight.name};
    if (weight.packing) {
        names.push_back(weight.name + "_scale");
    }
    if (weight.packing && weight.packing->type != packedName(LinearType::Fp8)) {
        names.push_back(weight.name + "_packed");
    }
    return names;
}

} // namespace

void unifyFusedLayers(Draft& draft, const QuantizeStep& step, LinearChoices& choices) {
    const Model& model = draft.model;
    if (!generatesText(model)) {
        return;
    }
    std::vector<std::string> ownGlobs(step.tensorTypes.size());
    std::ranges::transform(step.tensorTypes, ownGlobs.begin(), &QuantizeStep::TensorType::glob);
    const WeightTest hasOwnType = namedByAny(model, ownGlobs);
    const WeightTest isSkipped = namedByAny(model, step.selection.skip);
    const auto typeOf = [&](size_t index) {
        const auto found = choices.find(index);
        return found != choices.end() ? std::optional(found->second) : std::nullopt;
    };
    // Otherwise transformers needs one type for the experts of all layers, which is not for one layer to settle.
    const bool unifiesExperts = loadsExpertsAsLayers(model);
    std::vector<std::string> changed;
    for (const FusedLayer& layer : fusedLayers(model)) {
        const std::optional<LinearType> best =
            typeOf(std::ranges::max(layer.weights, {}, [&](size_t index) { return precisionOf(typeOf(index)); }));
        const auto forbidsChange = [&](size_t index) {
            const Weight& weight = model.weights[index];
            return typeOf(index) ? typeOf(index) != best && hasOwnType(weight)
                                 : !step.selection.only.empty() && !isSkipped(weight);
        };
        if ((layer.isExperts && !unifiesExperts) || std::ranges::any_of(layer.weights, forbidsChange)) {
            continue;
        }
        for (const size_t index : layer.weights) {
            if (typeOf(index) != best) {
                changed.push_back(model.weights[index].name);
            }
            if (best) {
                choices[index] = *best;
            } else {
                choices.erase(index);
            }
        }
    }
    if (!changed.empty()) {
        draft.notes.push_back(fmt::format(
            "These are kept as precise as the weights that vLLM fuses them with, since it needs one type: {}.",
            listSome(changed)));
    }
}

void completeConfigForVllm(Model& model) {
    const LoadingFacts facts(model);
    if (const Json& keys = facts["vllm_config"]; keys.is_object()) {
        Json config = readConfig(model);
        for (const auto& [key, value] : keys.items()) {
            textConfig(config).emplace(key, Json(value));
        }
        writeConfig(model, config);
    }
}

bool isKnownToVllm(const Model& model) {
    const NamePrefixes prefixes(model);
    // Only some of vLLM's classes read the names that a base model without a head saves.
    const auto hasPrefix = [&](const Weight& weight) { return prefixes.strip(weight.name) != weight.name; };
    return generatesText(model) && architectureOf(model).has_value() && std::ranges::any_of(model.weights, hasPrefix);
}

std::string vllmObstacle(const Model& model) {
    if (const std::vector<std::string> mixed = mixedFusedLayers(model); !mixed.empty()) {
        return fmt::format("the layers that vLLM fuses into {} differ in type", listSome(mixed));
    }
    const LoadingFacts facts(model);
    const Json& listed = facts["vllm_rejects"];
    const auto rejected = listed.is_array() ? listed.get<std::vector<std::string>>() : std::vector<std::string>();
    for (const Weight& weight : model.weights) {
        if (weight.packing && weight.part.component != Component::Main) {
            return fmt::format("vLLM may not load a packed tower or projector, such as '{}'", weight.name);
        }
        for (const std::string& name : storedNamesOf(weight)) {
            if (std::ranges::any_of(rejected, [&](const std::string& glob) { return matchesGlob(glob, name); })) {
                return fmt::format("vLLM's loader for '{}' does not take '{}'", model.modelType, name);
            }
        }
    }
    return "";
}

} // namespace ws
