#include "edit/quantize/vllm.h"

#include <set>

namespace ws {
namespace {

/// The layer that vLLM makes of this one and its neighbours. Empty if it stands alone.
std::string fusedLayerOf(const Weight& weight) {
    const Slot slot = weight.part.slot;
    const bool attends = slot == Slot::Query || slot == Slot::Key || slot == Slot::Value;
    return attends || slot == Slot::Gate || slot == Slot::Up
               ? siblingOf(moduleOf(weight.name), attends ? "qkv_proj" : "gate_up_proj")
               : "";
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
