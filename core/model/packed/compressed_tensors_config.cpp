#include "model/packed/compressed_tensors_config.h"

#include "base/text.h"
#include "model/config.h"
#include "model/packed/expert_layout.h"
#include "model/packed/fused_layers.h"
#include "model/packed/linear_write.h"
#include "model/packed/loading_facts.h"
#include "model/packed/module_names.h"

#include <set>

namespace ws {
namespace {

Json schemeOf(const Packing& packing) {
    if (packing.type == packedName(LinearType::Fp8)) {
        const auto floats = [](const char* strategy, bool dynamic) {
            return Json{
                {"num_bits", 8}, {"type", "float"}, {"symmetric", true}, {"strategy", strategy}, {"dynamic", dynamic}};
        };
        return {{"format", "float-quantized"},
                {"weights", floats("channel", false)},
                {"input_activations", floats("token", true)}};
    }
    if (packing.type == "nvfp4") {
        const Json weights{{"num_bits", 4},
                           {"type", "float"},
                           {"symmetric", true},
                           {"strategy", "tensor_group"},
                           {"group_size", packing.blockSize},
                           {"dynamic", false},
                           {"scale_dtype", "torch.float8_e4m3fn"}};
        return {{"format", "nvfp4-pack-quantized"}, {"weights", weights}, {"input_activations", nullptr}};
    }
    const Json weights{{"num_bits", packing.type == packedName(LinearType::Int4) ? 4 : 8},
                       {"type", "int"},
                       {"symmetric", true},
                       {"strategy", "group"},
                       {"group_size", packing.blockSize},
                       {"dynamic", false}};
    return {{"format", "pack-quantized"}, {"weights", weights}, {"input_activations", nullptr}};
}

std::string escaped(std::string_view text) {
    std::string pattern;
    for (const char character : text) {
        pattern.append(contains(R"(\.^$*+?()[]{}|)", {&character, 1}) ? "\\" : "").push_back(character);
    }
    return pattern;
}

/// A module's name as a pattern, cut around the number of its layer.
struct ModulePattern {
    std::pair<std::string, std::string> around;
    std::string number;

    explicit ModulePattern(const std::string& module) {
        const std::vector<std::string> parts = split(module, '.');
        for (size_t index = 0; index < parts.size(); ++index) {
            std::string& side = number.empty() ? around.first : around.second;
            side += index > 0 ? "\\." : "";
            if (number.empty() && parseSize(parts[index])) {
                number = parts[index];
            } else {
                side += escaped(parts[index]);
            }
        }
    }
};

/// vLLM's name for each layer that it fuses, by the first of its modules. The config has that name too, since some of
/// vLLM's classes do not look up a fused layer by the names of its parts.
std::map<std::string, std::string> fusedNamesOf(const Model& model) {
    std::map<std::string, std::string> names;
    if (mixedFusedLayers(model).empty()) {
        for (const FusedLayer& layer : fusedLayers(model)) {
            if (!layer.isExperts) {
                names[moduleOf(model.weights[layer.weights.front()].name)] = layer.name;
            }
        }
    }
    return names;
}

/// Patterns for just the modules of one type, whether or not the class that loads them has a head.
std::vector<std::string> targetsOf(const Model& model, const std::string& type) {
    const NamePrefixes prefixes(model);
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> numbers;
    std::set<std::pair<std::string, std::string>> partial;
    const std::map<std::string, std::string> fusedNames = fusedNamesOf(model);
    std::map<std::pair<std::string, std::string>, std::string> fusedEndings;
    for (const Weight& weight : model.weights) {
        if (weight.packing || weight.role == Role::Linear) {
            const ModulePattern module(prefixes.strip(moduleOf(weight.name)));
            if (const auto fused = fusedNames.find(moduleOf(weight.name)); fused != fusedNames.end()) {
                fusedEndings[module.around] = ModulePattern(prefixes.strip(fused->second)).around.second;
            }
            if (weight.packing && weight.packing->type == type) {
                numbers[module.around].push_back(module.number);
            } else {
                partial.insert(module.around);
            }
        }
    }
    std::vector<std::string> words;
    std::ranges::transform(prefixes.words(), std::back_inserter(words), escaped);
    std::vector<std::string> targets;
    for (const auto& [around, layers] : numbers) {
        const std::string layer = layers.front().empty()     ? ""
                                  : partial.contains(around) ? "(" + join(layers, "|") + ")"
                                                             : "\\d+";
        // As an alternative and not a target of its own, which transformers would warn that nothing matches.
        const auto fused = fusedEndings.find(around);
        const std::string ending =
            fused == fusedEndings.end() ? around.second : fmt::format("({}|{})", around.second, fused->second);
        targets.push_back(fmt::format("re:({})*{}{}{}$", join(words, "|"), around.first, layer, ending));
    }
    return targets;
}

/// Whether there are routed experts and none is packed.
bool leavesExpertsWhole(const Model& model) {
    return std::ranges::any_of(model.weights, isExpertMatrix) &&
           std::ranges::none_of(model.weights, [](const Weight& weight) {
               return weight.packing && (isExpertMatrix(weight) || contains(weight.name, ".experts."));
           });
}

/// A name must match exactly. vLLM translates those of the file to its own, and transformers does not.
std::vector<std::string> ignoredModules(const Model& model, const WholeModules& whole) {
    const NamePrefixes prefixes(model);
    std::vector<std::string> modules;
    modules.reserve(whole.possibleHeads.size() + whole.towers.size());
    for (const std::string& end : whole.possibleHeads) {
        modules.push_back(fmt::format("re:.*{}$", escaped(end)));
    }
    for (const std::string& tower : whole.towers) {
        modules.push_back(fmt::format(R"(re:(.*\.)?{}(\.|$))", escaped(tower)));
    }
    modules.insert(modules.end(), whole.inTowers.begin(), whole.inTowers.end());
    // vLLM asks for "experts.0.gate_proj" or the like, whatever the file calls them and also if it stacks them.
    if (leavesExpertsWhole(model)) {
        modules.emplace_back(R"(re:.*\.experts\.)");
    }
    const std::map<std::string, std::string> fusedNames = fusedNamesOf(model);
    for (const std::string& module : whole.others) {
        std::ranges::move(prefixes.variantsOf(module), std::back_inserter(modules));
        if (const auto fused = fusedNames.find(module); fused != fusedNames.end()) {
            modules.push_back(fused->second);
        }
    }
    return modules;
}

/// DETR and its heirs cannot be decoded on loading, since the weights of their frozen batch norms are buffers.
bool canDecodeOnLoad(const Model& model, const Json& config) {
    return model.hasConfig() && !config.contains("num_queries");
}

/// A module that the config would have to name, and that transformers renames. Empty if there is none.
std::string renamedModule(const Model& model, const WholeModules& whole, bool namesPacked) {
    const LoadingFacts facts(model);
    const auto packed = std::ranges::find_if(model.weights, [&](const Weight& weight) {
        return namesPacked && weight.packing && facts.renames(moduleOf(weight.name));
    });
    return packed != model.weights.end() ? moduleOf(packed->name) : whole.renamed;
}

} // namespace

bool isCompressedTensors(const Packing& packing) {
    return isOneOf(packing.type,
                   {packedName(LinearType::Int4), packedName(LinearType::Int8), packedName(LinearType::Fp8)}) ||
           (packing.type == "nvfp4" && packing.encoder);
}

bool wantsDecodingOnLoad(const Model& model) {
    const Json config = readConfig(model);
    const auto any = [&](const auto& test) { return std::ranges::any_of(model.weights, test); };
    const auto isInTower = [](const Weight& weight) { return weight.part.component != Component::Main; };
    const bool isDecoder = isCausalLanguageModel(config) || any(isInTower);
    return canDecodeOnLoad(model, config) &&
           (LoadingFacts(model)["decode"] == true || isTrue(member(config, "is_encoder_decoder")) ||
            (model.family == nullptr && !isDecoder) ||
            any([&](const Weight& weight) { return weight.packing && isInTower(weight); }));
}

Json compressedTensorsConfig(const Model& model) {
    std::map<std::string, Json> schemes;
    bool packsHead = false;
    for (const Weight& weight : model.weights) {
        if (weight.packing) {
            schemes.try_emplace(weight.packing->type, schemeOf(*weight.packing));
        }
        packsHead = packsHead || (weight.packing && weight.role == Role::Head);
    }
    // vLLM matches a fused layer by its class before its parts' names, and its head's class is not a linear layer.
    const bool namesTargets = schemes.size() > 1 || packsHead;
    const WholeModules whole(model);
    const std::string renamed = renamedModule(model, whole, namesTargets);
    // Decoding goes by the tensors in the file, so it is right whatever their modules are called in memory.
    const bool decodes = schemes.size() == 1 && canDecodeOnLoad(model, readConfig(model)) &&
                         (wantsDecodingOnLoad(model) || model.family == nullptr || !renamed.empty());
    if (!renamed.empty() && !decodes) {
        failAsRenamed(model, renamed, "give all the linear weights one type");
    }
    if (schemes.size() > 1 && wantsDecodingOnLoad(model)) {
        failAt(model.container.path,
               "transformers must decode this '{}' model while it loads, and cannot decode several types; give all "
               "layers w8a16, w4a16 or fp8.",
               model.modelType);
    }
    Json groups = Json::object();
    std::set<std::string> formats;
    for (auto& [type, scheme] : schemes) {
        scheme["targets"] = namesTargets ? targetsOf(model, type) : std::vector<std::string>{"Linear"};
        formats.insert(asText(member(scheme, "format")));
        const std::string name = fmt::format("group_{}", groups.size());
        groups[name] = scheme;
    }
    Json settings{{"quant_method", "compressed-tensors"},
                  {"format", formats.size() == 1 ? *formats.begin() : "mixed-precision"},
                  {"quantization_status", "compressed"},
                  {"config_groups", groups},
                  {"ignore", ignoredModules(model, whole)},
                  {"kv_cache_scheme", nullptr}};
    if (decodes) {
        settings["dequantize"] = true;
    }
    return settings;
}

} // namespace ws
