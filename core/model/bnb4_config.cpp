#include "model/bnb4_config.h"

#include "model/config.h"
#include "model/packed/settings.h"

namespace ws {
namespace {

std::string headModule(const Model& model) {
    return std::string(model.architecture != nullptr ? model.architecture->headModule : Architecture().headModule);
}

Json newQuantizationConfig(const Packing& packing) {
    return {
        {"quant_method", "bitsandbytes"},
        {"load_in_4bit", true},
        {"load_in_8bit", false},
        {"bnb_4bit_quant_type", packing.type},
        {"bnb_4bit_quant_storage", elementType(packing.storage).name},
        {"bnb_4bit_compute_dtype", elementType(packing.unpackedType).name},
        {"bnb_4bit_use_double_quant", false},
    };
}

Json skipList(const Model& model, const Json& config) {
    const auto any = [&](Role role, bool packed) {
        return std::ranges::any_of(model.weights, [&](const Weight& weight) {
            return weight.role == role && (weight.packing != nullptr) == packed;
        });
    };
    if (model.architecture != nullptr && model.architecture->renamedOnLoading && any(Role::Linear, false)) {
        failAt(model.container.path,
               "transformers renames this architecture's layers on loading, so it cannot be told to "
               "leave some unquantized; take all the linear weights or none.");
    }
    // Without a list transformers finds a language head itself, whatever its name and also if another is put on.
    const bool isDefault = (isCausalLanguageModel(config) || modelClass(config).ends_with("ForMaskedLM")) &&
                           !any(Role::Linear, false) && !any(Role::Head, true);
    return isDefault ? Json() : Json(unpackedModules(model));
}

} // namespace

std::vector<std::string> unpackedModules(const Model& model) {
    std::vector<std::string> modules;
    const std::string head = headModule(model);
    if (const Weight* stored = model.find(head + ".weight"); stored == nullptr) {
        modules.push_back(head);
    }
    for (const Weight& weight : model.weights) {
        // An embedding of an unknown architecture may be a linear layer with a misleading name.
        const bool mayBeLinear = weight.role == Role::Linear || weight.role == Role::Head ||
                                 (weight.role == Role::Embedding && model.architecture == nullptr);
        if (mayBeLinear && !weight.packing) {
            const std::string module = moduleOf(weight.name);
            modules.push_back(module);
            // Loaded without its head, the model has the same modules without their prefix.
            const size_t dot = module.find('.');
            const std::string prefix = module.substr(0, dot);
            if (dot != std::string::npos &&
                (prefix == "model" || prefix == "transformer" || prefix == model.modelType)) {
                modules.push_back(module.substr(dot + 1));
            }
        }
    }
    std::erase(modules, "");
    return modules;
}

bool skipListCovers(const std::vector<std::string>& skipped, const std::string& module) {
    return std::ranges::any_of(skipped, [&](const std::string& entry) {
        return module.ends_with(entry) || (module.starts_with(entry) && module[entry.size()] == '.');
    });
}

void updateQuantizationConfig(Model& model) {
    model.container.metadata.erase(quantizationMetadataKey);
    for (const char* name : quantizationFileNames) {
        model.container.sideFiles.erase(name);
    }
    if (!model.hasConfig()) {
        return;
    }
    Json config = readConfig(model);
    config.erase("compression_config");
    if (Json& text = textConfig(config); &text != &config) {
        text.erase("quantization_config");
    }
    const auto packed =
        std::ranges::find_if(model.weights, [](const Weight& weight) { return weight.packing != nullptr; });
    if (packed == model.weights.end()) {
        config.erase("quantization_config");
    } else {
        const bool anyNew = std::ranges::any_of(
            model.weights, [](const Weight& weight) { return weight.packing && weight.packing->encoder; });
        Json& quantization = config["quantization_config"];
        if (anyNew || !quantization.is_object()) {
            quantization = newQuantizationConfig(*packed->packing);
        }
        quantization["llm_int8_skip_modules"] = skipList(model, config);
    }
    writeConfig(model, config);
}

} // namespace ws
