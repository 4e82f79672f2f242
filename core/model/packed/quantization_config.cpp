#include "model/packed/quantization_config.h"

#include "model/config.h"
#include "model/packed/compressed_tensors_config.h"
#include "model/packed/expert_layout.h"
#include "model/packed/mlx_write.h"
#include "model/packed/module_names.h"
#include "model/packed/settings.h"

#include <ranges>

namespace ws {
namespace {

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

/// transformers matches an entry as the first words of a name, or as any ending. vLLM also matches any one word.
std::vector<std::string> skippedModules(const Model& model, const WholeModules& whole) {
    const NamePrefixes prefixes(model);
    std::vector<std::string> modules;
    for (const std::string& tower : whole.towers) {
        std::ranges::move(prefixes.variantsOf(tower), std::back_inserter(modules));
    }
    // The towers as the file names them.
    for (const std::string& module : whole.inTowers) {
        const size_t start = module.size() - std::min(module.size(), prefixes.strip(module).size());
        modules.push_back(module.substr(0, module.find('.', start)));
    }
    for (const std::string& module : whole.others) {
        // The second has no prefix, and so is the ending of all others.
        const std::vector<std::string> variants = prefixes.variantsOf(module);
        std::ranges::copy(variants | std::views::take(prefixes.strip(module) == module ? 1 : 2),
                          std::back_inserter(modules));
    }
    for (const std::string& head : whole.possibleHeads) {
        if (std::ranges::none_of(model.weights, [&](const Weight& weight) {
                return weight.packing && prefixes.strip(weight.name).starts_with(head);
            })) {
            modules.push_back(head);
        }
    }
    std::set<std::string> seen;
    std::erase_if(modules, [&](const std::string& module) { return !seen.insert(module).second; });
    return modules;
}

Json skipList(const Model& model, const Json& config) {
    const WholeModules whole(model);
    if (!whole.renamed.empty()) {
        failAsRenamed(model, whole.renamed, "quantize all the linear weights, or use w8a16 or w4a16");
    }
    const bool isUsual = std::ranges::none_of(model.weights, [](const Weight& weight) {
        return weight.role == (weight.packing ? Role::Head : Role::Linear);
    });
    // Without a list transformers finds a language head itself, whatever its name and also if another is put on.
    const bool findsHead = isCausalLanguageModel(config) || modelClass(config).ends_with("ForMaskedLM");
    return isUsual && findsHead && model.family != nullptr ? Json() : Json(skippedModules(model, whole));
}

void forgetTorchaoDescriptions(std::map<std::string, std::string>& metadata) {
    if (metadata.erase("tensor_names") > 0) {
        std::erase_if(metadata, [](const auto& entry) { return entry.second.starts_with(R"({"_type")"); });
    }
}

} // namespace

std::vector<size_t> packedButSkipped(const Model& model) {
    const std::vector<std::string> skipped = skippedModules(model, WholeModules(model));
    std::vector<size_t> found;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const auto covers = [module = moduleOf(weight.name)](const std::string& entry) {
            return module.ends_with(entry) || (module.starts_with(entry) && module[entry.size()] == '.');
        };
        if (weight.packing && weight.packing->encoder && std::ranges::any_of(skipped, covers)) {
            found.push_back(index);
        }
    }
    return found;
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
    forgetTorchaoDescriptions(model.container.metadata);
    if (!model.hasConfig()) {
        if (isCompressed) {
            model.container.metadata[quantizationMetadataKey] = compressedTensorsConfig(model).dump();
        }
        return;
    }
    Json config = readConfig(model);
    config.erase("compression_config");
    if (QuantizationSettings::of(model).method == "mlx") {
        config.erase("quantization");
    }
    if (Json& text = textConfig(config); &text != &config) {
        text.erase("quantization_config");
    }
    if (isCompressed) {
        config["quantization_config"] = compressedTensorsConfig(model);
    } else if (anyNew && packed->packing->isMlx()) {
        // MLX reads the first. The second makes transformers refuse the folder, and not make up its weights.
        const Json quantization = mlxQuantizationConfig(model);
        config["quantization"] = quantization;
        config["quantization_config"] = quantization;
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
    if (packed == model.weights.end()) {
        stackExperts(model);
    }
}

} // namespace ws
