#include "model/packed/fused_layers.h"

#include "base/text.h"
#include "model/packed/expert_layout.h"
#include "model/packed/loading_facts.h"

#include <set>

namespace ws {
namespace {

/// The last word of the fused layer's name. Empty if the weight stands alone.
std::string fusedWordOf(const Weight& weight, const Json& described) {
    const Slot slot = weight.part.slot;
    if (weight.part.block == Block::Attention && (slot == Slot::Query || slot == Slot::Key || slot == Slot::Value)) {
        return "qkv_proj";
    }
    if (slot == Slot::Gate || slot == Slot::Up) {
        return "gate_up_proj";
    }
    return asText(member(described, std::string(lastPart(moduleOf(weight.name))).c_str()));
}

} // namespace

std::vector<FusedLayer> fusedLayers(const Model& model) {
    const LoadingFacts facts(model);
    const Json& described = facts["vllm_fuses"];
    std::map<std::string, FusedLayer> byName;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (weight.role != Role::Linear || weight.isDropped || weight.part.component != Component::Main ||
            weight.values->shape().size() != 2) {
            continue;
        }
        const std::string module = moduleOf(weight.name);
        const bool isExpert = isExpertMatrix(weight);
        if (const std::string word = fusedWordOf(weight, described); isExpert || !word.empty()) {
            const std::string name = isExpert ? moduleOf(moduleOf(module)) : siblingOf(module, word);
            byName.try_emplace(name, FusedLayer{name, {}, isExpert}).first->second.weights.push_back(index);
        }
    }
    std::vector<FusedLayer> layers;
    for (auto& [name, layer] : byName) {
        if (layer.weights.size() > 1) {
            layers.push_back(std::move(layer));
        }
    }
    return layers;
}

std::vector<std::string> mixedFusedLayers(const Model& model) {
    std::vector<std::string> mixed;
    for (const FusedLayer& layer : fusedLayers(model)) {
        std::set<std::string> types;
        for (const size_t index : layer.weights) {
            const Weight& weight = model.weights[index];
            types.insert(weight.packing ? weight.packing->type : "");
        }
        if (types.size() > 1) {
            mixed.push_back(layer.name);
        }
    }
    return mixed;
}

} // namespace ws
