#include "model/packed/quantization_config.h"

#include "model/config.h"
#include "model/packed/compressed_tensors_config.h"
#include "model/packed/settings.h"

namespace ws {
namespace {

std::string headModule(const Model& model) {
    return familyOf(model.modelType).headModule;
}

bool isBitsAndBytes(const Packing& packing) {
    return packing.isBnb4() || packing.type == "llm_int8";
}

Json newQuantizationConfig(const Packing& packing) {
    if (!packing.isBnb4()) {
        return {{"quant_method", "bitsandbytes"}, {"load_in_4bit", false}, {"load_in_8bit", true}};
    }
    return {
        {"quant_method", "bitsandbytes"},
        {"load_in_4bit", true},
        {"load_in_8bit", false},
        {"bnb_4bit_quant_type", packing.type},
        {"bnb_4bit_quant_storage", elementType(packing.storage).name},
        {"bnb_4bit_compute_dtype", elementType(packing.unpackedType).name},
        {"bnb_4bit_use_double_quant", packing.hasNestedScales},
    };
}

Json skipList(const Model& model, const Json& config) {
    const auto any = [&](Role role, bool packed) {
        return std::ranges::any_of(model.weights, [&](const Weight& weight) {
            return weight.role == role && (weight.packing != nullptr) == packed;
        });
    };
    requireStableModuleNames(model, false);
    // Without a list transformers finds a language head itself, whatever its name and also if another is put on.
    const bool isDefault = (isCausalLanguageModel(config) || modelClass(config).ends_with("ForMaskedLM")) &&
                           !any(Role::Linear, false) && !any(Role::Head, true);
    if (isDefault) {
        return {};
    }
    std::vector<std::string> modules = unpackedModules(model);
    for (const std::string& head : possibleHeads(model)) {
        // The list also matches the start of a name.
        const auto isCaught = [&](const Weight& weight) {
            return weight.packing && withoutBasePrefix(model, weight.name).starts_with(head);
        };
        if (std::ranges::none_of(model.weights, isCaught) && std::ranges::count(modules, head) == 0) {
            modules.push_back(head);
        }
    }
    return modules;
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
                                 (weight.role == Role::Embedding && model.family == nullptr);
        if (mayBeLinear && !weight.packing) {
            const std::string module = moduleOf(weight.name);
            modules.push_back(module);
            // Loaded without its head, the model has the same modules without their prefix.
            if (std::string bare = withoutBasePrefix(model, module); bare != module) {
                modules.push_back(std::move(bare));
            }
        }
    }
    std::erase(modules, "");
    return modules;
}

void requireStableModuleNames(const Model& model, bool namesPacked) {
    const LoadingQuirks& quirks = familyOf(model.modelType).loading;
    for (const Weight& weight : model.weights) {
        if (weight.role == Role::Linear && (namesPacked || !weight.packing) && quirks.renames(moduleOf(weight.name))) {
            failAt(model.container.path,
                   "transformers renames '{}' on loading, so it cannot be told to treat that layer differently; give "
                   "all the linear weights one type.",
                   moduleOf(weight.name));
        }
    }
}

std::vector<std::string> possibleHeads(const Model& model) {
    std::vector<std::string> ends;
    if (model.family != nullptr || !model.hasConfig() || model.find("lm_head.weight") != nullptr) {
        return ends;
    }
    for (const char* end : {"lm_head", "decoder", "embed_out", "output_projection", "proj_out", "vocab_projector"}) {
        if (std::ranges::none_of(model.weights, [&](const Weight& weight) {
                return weight.packing && moduleOf(weight.name).ends_with(end);
            })) {
            ends.emplace_back(end);
        }
    }
    return ends;
}

std::vector<std::string> baseModelPrefixes(const Model& model) {
    std::vector<std::string> prefixes{"model.", "transformer."};
    if (!model.modelType.empty()) {
        prefixes.push_back(model.modelType + ".");
    }
    return prefixes;
}

std::string withoutBasePrefix(const Model& model, const std::string& module) {
    for (const std::string& prefix : baseModelPrefixes(model)) {
        if (module.starts_with(prefix)) {
            return module.substr(prefix.size());
        }
    }
    return module;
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
    const auto isNew = [](const Weight& weight) { return weight.packing && weight.packing->encoder; };
    const auto isPacked = [](const Weight& weight) { return weight.packing != nullptr; };
    const bool anyNew = std::ranges::any_of(model.weights, isNew);
    const auto packed =
        anyNew ? std::ranges::find_if(model.weights, isNew) : std::ranges::find_if(model.weights, isPacked);
    const bool isCompressed = anyNew && isCompressedTensors(*packed->packing);
    if (!model.hasConfig()) {
        if (isCompressed) {
            model.container.metadata[quantizationMetadataKey] = compressedTensorsConfig(model).dump();
        }
        return;
    }
    Json config = readConfig(model);
    config.erase("compression_config");
    if (Json& text = textConfig(config); &text != &config) {
        text.erase("quantization_config");
    }
    if (isCompressed) {
        config["quantization_config"] = compressedTensorsConfig(model);
    } else if (packed == model.weights.end() || !isBitsAndBytes(*packed->packing)) {
        config.erase("quantization_config");
    } else {
        Json& quantization = config["quantization_config"];
        if (anyNew || !quantization.is_object()) {
            quantization = newQuantizationConfig(*packed->packing);
        }
        quantization["llm_int8_skip_modules"] = skipList(model, config);
    }
    writeConfig(model, config);
}

} // namespace ws
