#include "edit/quantize/vllm.h"

#include <set>

namespace ws {
namespace {

/// The layer that vLLM makes of this one and its neighbours. Empty if it stands alone.
std::string fusedLayerOf(const Weight& weight) {
    const std::string module = moduleOf(weight.name);
    const std::string_view leaf = lastPart(module);
    if (isOneOf(leaf, {"q_proj", "k_proj", "v_proj", "query", "key", "value"})) {
        return siblingOf(module, "qkv_proj");
    }
    return isOneOf(leaf, {"gate_proj", "up_proj"}) ? siblingOf(module, "gate_up_proj") : "";
}

} // namespace

std::vector<std::string> mixedFusedLayers(const Model& model) {
    std::map<std::string, std::set<std::string>> typesIn;
    for (const Weight& weight : model.weights) {
        if (weight.role == Role::Linear && model.hasConfig()) {
            typesIn[fusedLayerOf(weight)].insert(weight.packing ? weight.packing->type : "");
        }
    }
    std::vector<std::string> mixed;
    for (const auto& [layer, found] : typesIn) {
        if (!layer.empty() && found.size() > 1) {
            mixed.push_back(layer);
        }
    }
    return mixed;
}

} // namespace ws
