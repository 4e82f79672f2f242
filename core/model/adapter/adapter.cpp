#include "model/adapter/adapter.h"

#include "base/hub/repository.h"
#include "model/adapter/adapter_names.h"
#include "model/adapter/diffusion_lora.h"
#include "model/config.h"
#include "model/ties.h"

namespace ws {
namespace {

bool isLoraName(const std::string& name) {
    return contains(name, ".lora_A.") || contains(name, ".lora_embedding_A") || isDiffusionFactorName(name);
}

} // namespace

void identifyAdapter(Job& job, Model& model) {
    // A model with its own config may have low-rank layers that are no adapter.
    const auto lora =
        model.hasConfig() ? model.weights.end() : std::ranges::find_if(model.weights, isLoraName, &Weight::name);
    const bool byName = lora != model.weights.end() && !lora->requiresGrad.has_value();
    model.isAdapter = byName || model.container.sideFiles.contains(adapterConfigFileName);
    if (!model.isAdapter) {
        return;
    }
    const Json config = readConfig(model, adapterConfigFileName);
    model.namedBase = asText(member(config, "base_model_name_or_path"));
    // Only a person may send Weightscope to the network.
    model.namedBase.erase(0, isHubAddress(model.namedBase) ? std::string::npos : 0);
    // An adapter's own file may have an embedding or a head of the base, but never a layer of its blocks.
    const auto inBlock = std::ranges::find_if(model.weights, [](const Weight& weight) {
        return contains(weight.name, ".lora_A.") &&
               !isLanguageHeadName(weight.name.substr(0, weight.name.find(".lora_A.")) + ".weight");
    });
    const std::string module =
        inBlock == model.weights.end() ? "" : inBlock->name.substr(0, inBlock->name.find(".lora_A."));
    model.holdsItsBase =
        !module.empty() && (model.find(module + ".base_layer.weight") || model.find(module + ".weight"));
    // Of several adapters in one model, PEFT trains the one that is active: at first, "default".
    const bool hasDefault = model.find(module + ".lora_A.default.weight") != nullptr;
    for (Weight& weight : model.weights) {
        const AdapterPart part = partOf(weight, config);
        weight.requiresGrad = model.holdsItsBase
                                  ? (contains(weight.name, ".lora_") || contains(weight.name, ".modules_to_save.")) &&
                                        (!hasDefault || contains(weight.name, ".default"))
                                  : part != AdapterPart::FrozenBase;
        weight.role = lastPart(weight.name) == "alpha" && weight.values->elements() == 1 ? Role::Buffer : weight.role;
        // With a resized vocabulary, PEFT saves a copy under two names.
        if (contains(weight.name, ".modules_to_save.")) {
            tieIfCopy(job, model, weight, model.find(without(weight.name, ".modules_to_save")));
        } else if (weight.name.ends_with(".decoder.bias")) {
            tieIfCopy(job, model, weight, model.find(without(weight.name, ".decoder")));
        }
    }
    if (isTrue(member(config, "ensure_weight_tying"))) {
        const auto embedding = std::ranges::find_if(model.weights, isTokenEmbeddingName, &Weight::name);
        const auto head = std::ranges::find_if(model.weights, isLanguageHeadName, &Weight::name);
        if (embedding != model.weights.end() && head != model.weights.end()) {
            tieIfCopy(job, model, *head, &*embedding);
        }
    }
}

} // namespace ws
