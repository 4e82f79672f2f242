#include "model/packed/compressed_tensors_config.h"

#include "base/text.h"
#include "model/config.h"
#include "model/packed/linear_write.h"
#include "model/packed/quantization_config.h"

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

/// Patterns for just the modules of one type, whether or not the class that loads them has a head.
std::vector<std::string> targetsOf(const Model& model, const std::string& type) {
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> numbers;
    std::set<std::pair<std::string, std::string>> partial;
    for (const Weight& weight : model.weights) {
        if (weight.packing || weight.role == Role::Linear) {
            const ModulePattern module(withoutBasePrefix(model, moduleOf(weight.name)));
            if (weight.packing && weight.packing->type == type) {
                numbers[module.around].push_back(module.number);
            } else {
                partial.insert(module.around);
            }
        }
    }
    std::vector<std::string> prefixes = baseModelPrefixes(model);
    std::ranges::transform(prefixes, prefixes.begin(), escaped);
    std::vector<std::string> targets;
    for (const auto& [around, layers] : numbers) {
        const std::string layer = layers.front().empty()     ? ""
                                  : partial.contains(around) ? "(" + join(layers, "|") + ")"
                                                             : "\\d+";
        targets.push_back(fmt::format("re:({})?{}{}{}$", join(prefixes, "|"), around.first, layer, around.second));
    }
    return targets;
}

/// Names must match exactly, and a base model's file may be loaded by a class that puts a prefix before them.
std::vector<std::string> ignoredModules(const Model& model) {
    const bool isBare = std::ranges::all_of(
        model.weights, [&](const Weight& weight) { return withoutBasePrefix(model, weight.name) == weight.name; });
    std::vector<std::string> modules = possibleHeads(model);
    std::ranges::transform(modules, modules.begin(), [](const std::string& end) { return "re:.*" + end + "$"; });
    for (const std::string& module : unpackedModules(model)) {
        modules.push_back(module);
        for (const std::string& prefix : isBare ? baseModelPrefixes(model) : std::vector<std::string>()) {
            modules.push_back(prefix + module);
        }
    }
    return modules;
}

} // namespace

bool isCompressedTensors(const Packing& packing) {
    return isOneOf(packing.type,
                   {packedName(LinearType::Int4), packedName(LinearType::Int8), packedName(LinearType::Fp8)});
}

bool wantsDecodingOnLoad(const Model& model) {
    const Json config = readConfig(model);
    // DETR and its heirs load only without it, since the weights of their frozen batch norms are buffers.
    const bool isDetector = config.contains("num_queries");
    return model.hasConfig() && !isCausalLanguageModel(config) && !isDetector &&
           (model.family == nullptr || isTrue(member(config, "is_encoder_decoder")));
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
    requireStableModuleNames(model, namesTargets);
    Json groups = Json::object();
    std::set<std::string> formats;
    for (auto& [type, scheme] : schemes) {
        scheme["targets"] = namesTargets ? targetsOf(model, type) : std::vector<std::string>{"Linear"};
        formats.insert(asText(member(scheme, "format")));
        const std::string name = fmt::format("group_{}", groups.size());
        groups[name] = scheme;
    }
    return {
        {"quant_method", "compressed-tensors"}, {"format", formats.size() == 1 ? *formats.begin() : "mixed-precision"},
        {"quantization_status", "compressed"},  {"config_groups", groups},
        {"ignore", ignoredModules(model)},      {"kv_cache_scheme", nullptr}};
}

} // namespace ws
