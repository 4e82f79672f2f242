#include "model/adapter/lora_contents.h"

#include "base/text.h"
#include "model/adapter/adapter_names.h"

namespace ws {
namespace {

/// Null for an ending that plain LoRA does not have.
TensorPtr* slotFor(LoraModule& module, std::string_view ending) {
    if (isOneOf(ending, {"lora_A.weight", "lora_embedding_A"})) {
        return &module.a;
    }
    if (isOneOf(ending, {"lora_B.weight", "lora_embedding_B"})) {
        return &module.b;
    }
    if (isOneOf(ending, {"lora_magnitude_vector", "lora_magnitude_vector.weight"})) {
        return &module.magnitudes;
    }
    return ending == "lora_B.bias" ? &module.bias : nullptr;
}

bool addToModule(std::map<std::string, LoraModule>& modules, const Weight& weight) {
    const std::string name = nameInBase(weight.name);
    const size_t mark = name.rfind(".lora_");
    if (mark == std::string::npos || !isFloat(weight.values->dtype())) {
        return false;
    }
    // The parameters of one module are wrapped one within another, and differ in their number of "base_layer".
    LoraModule& module = modules[weight.name.substr(0, weight.name.rfind(".lora_"))];
    TensorPtr* slot = slotFor(module, std::string_view(name).substr(mark + 1));
    if (slot == nullptr || *slot) {
        return false;
    }
    *slot = weight.values;
    module.name = name.substr(0, mark);
    module.isEmbedding = module.isEmbedding || contains(lastPart(name), "lora_embedding_");
    return true;
}

/// Empty if nothing is.
std::string_view whatIsWrongWith(const LoraModule& module, const LoraConfig& config) {
    if (!module.a || !module.b) {
        return "lacks one of A and B";
    }
    if ((module.magnitudes != nullptr) != config.isSet("use_dora")) {
        return "contradicts the config's use_dora";
    }
    if ((module.bias != nullptr) != config.isSet("lora_bias") || (module.bias && module.magnitudes)) {
        return "contradicts the config's lora_bias";
    }
    const Shape& a = module.a->shape();
    const Shape& b = module.b->shape();
    if (a.size() < 2 || b.size() != a.size() || module.a->elements() == 0 || module.b->elements() == 0 ||
        b[1] != a[0] || module.b->elements() != b[0] * b[1]) {
        return "has an A and a B that do not multiply, as in a grouped convolution";
    }
    const auto misfits = [&](const TensorPtr& perOutput) { return perOutput && perOutput->elements() != b[0]; };
    return misfits(module.bias) || misfits(module.magnitudes) ? "has a bias or magnitudes of the wrong size" : "";
}

bool isCopy(const std::string& name, const Json& config) {
    return contains(name, ".modules_to_save.") ||
           (isInSavedModule(name, config) && !contains(name, ".original_module.") && !contains(name, ".base_layer."));
}

} // namespace

void requireWholeModule(const Model& adapter, const LoraModule& module, const LoraConfig& config) {
    if (const std::string_view fault = whatIsWrongWith(module, config); !fault.empty()) {
        failAt(adapter.container.path, "its module '{}' {}; {}.", module.name, fault, mergeElsewhere);
    }
}

LoraContents contentsOf(const Model& adapter, const LoraConfig& config) {
    LoraContents contents;
    std::map<std::string, LoraModule> modules;
    for (const Weight& weight : adapter.weights) {
        const bool isLoras = contains(weight.name, ".lora_");
        if (!isLoras && isCopy(weight.name, config.json())) {
            contents.copies.push_back(&weight);
        } else if (partOf(weight, config.json()) != AdapterPart::Added) {
            contents.overwrites.push_back(&weight);
        } else if (!addToModule(modules, weight)) {
            failAt(adapter.container.path, "its tensor '{}' is no part of a plain LoRA; {}.", weight.name,
                   mergeElsewhere);
        }
    }
    // Where an embedding and a head share a parameter, PyTorch loads the head last.
    std::ranges::stable_partition(contents.overwrites,
                                  [](const Weight* saved) { return !isLanguageHeadName(nameInBase(saved->name)); });
    for (auto& [name, module] : modules) {
        requireWholeModule(adapter, module, config);
        const bool isStack = config.isSet("target_parameters") && lastPart(module.name) == "experts";
        (isStack ? contents.expertStacks : contents.modules).push_back(std::move(module));
    }
    return contents;
}

} // namespace ws
