#include "model/adapter/lora_config.h"

#include "base/regex.h"
#include "base/text.h"
#include "model/adapter/diffusion_lora.h"
#include "model/config.h"

#include <cmath>

namespace ws {
namespace {

bool isTruthy(const Json& value) {
    if (value.is_boolean()) {
        return value.get<bool>();
    }
    if (value.is_number()) {
        return value.get<double>() != 0;
    }
    return value.is_string() ? !asText(&value).empty() : !value.empty();
}

/// PEFT gains variants often, so those that are understood are listed, and not those that are not.
bool isUnderstood(std::string_view setting) {
    const bool describes = isOneOf(setting, {"peft_type", "peft_version", "task_type", "auto_mapping", "revision",
                                             "base_model_name_or_path", "inference_mode", "runtime_config"});
    const bool showsInTensors =
        isOneOf(setting, {"r", "rank_pattern", "target_modules", "exclude_modules", "bias", "layers_to_transform",
                          "layers_pattern", "modules_to_save", "target_parameters"});
    const bool isHonoured = isOneOf(setting, {"lora_alpha", "alpha_pattern", "use_rslora", "use_dora", "lora_bias",
                                              "fan_in_fan_out", "init_lora_weights", "ensure_weight_tying"});
    const bool leavesMergeAlone = isOneOf(setting, {"lora_dropout", "eva_config", "megatron_core", "qalora_group_size",
                                                    "merge_weights", "modules_to_tie", "target_modules_to_tie"});
    return describes || showsInTensors || isHonoured || leavesMergeAlone;
}

Json loraSettingsOf(const Model& adapter) {
    if (isDiffusionLora(adapter)) {
        return {{"peft_type", "LORA"}, {"lora_alpha", 1}}; // Each of its modules has a scale of its own.
    }
    if (!adapter.container.sideFiles.contains(adapterConfigFileName)) {
        failAt(adapter.container.path,
               "it comes without {}, so LoRA's alpha is unknown; open a folder that holds both.",
               adapterConfigFileName);
    }
    return readConfig(adapter, adapterConfigFileName);
}

} // namespace

/// A key of `alpha_pattern`, matched as by PEFT's `get_pattern_key`.
class LoraConfig::Pattern {
public:
    explicit Pattern(const std::string& key) {
        // Python has no POSIX classes, and reads their brackets as plain characters.
        if (!contains(key, "[:")) {
            regex_ = Regex::compile(fmt::format(R"((.*\.)?({})$)", key), Regex::Syntax::Python);
        }
    }

    /// Empty if the key is no regular expression, or takes too long.
    std::optional<bool> matches(const std::string& module) const {
        constexpr size_t mostRetries = 100'000;
        return regex_ ? regex_->matchesStart(module, mostRetries) : std::nullopt;
    }

private:
    std::optional<Regex> regex_;
};

LoraConfig::LoraConfig(const Model& adapter) : LoraConfig(adapter.container.path, loraSettingsOf(adapter)) {}

LoraConfig::LoraConfig(fs::path path, Json settings) : path_(std::move(path)), json_(std::move(settings)) {
    requirePlainLora();
    readAlphas();
}

bool LoraConfig::isSet(const char* key) const {
    const Json* value = member(json_, key);
    return value != nullptr && isTruthy(*value);
}

double LoraConfig::scaleOf(const std::string& module, int64_t rank) const {
    const auto divisor = static_cast<double>(rank);
    return alphaOf(module) / (isSet("use_rslora") ? std::sqrt(divisor) : divisor);
}

void LoraConfig::requirePlainLora() const {
    if (const std::string method = asText(member(json_, "peft_type")); method != "LORA") {
        failAt(path_, "its peft_type is '{}', and only LORA is merged here; {}.", method, mergeElsewhere);
    }
    if (const std::string start = asText(member(json_, "init_lora_weights"));
        !isOneOf(lowerCase(start), {"", "gaussian", "eva", "orthogonal", "mica", "nora"})) {
        failAt(path_, "it was initialised by '{}', which may change the base in a way that is not saved; {}.", start,
               mergeElsewhere);
    }
    for (const auto& [key, value] : json_.items()) {
        if (isTruthy(value) && !isUnderstood(key)) {
            failAt(path_, "its config sets {}, which is not merged here; {}.", key, mergeElsewhere);
        }
    }
}

void LoraConfig::readAlphas() {
    const auto numberOf = [&](const Json* value, const std::string& what) {
        const std::optional<double> number = asNumber(value);
        if (!number || !std::isfinite(*number)) {
            failAt(path_, "its config has no number for {}; save the adapter again.", what);
        }
        return *number;
    };
    alpha_ = numberOf(member(json_, "lora_alpha"), "lora_alpha");
    if (!isSet("alpha_pattern")) {
        return;
    }
    const Json& patterns = json_.at("alpha_pattern");
    if (!patterns.is_object()) {
        failAt(path_, "its alpha_pattern is no table of names and numbers; save the adapter again.");
    }
    for (const auto& [key, value] : patterns.items()) {
        alphas_.push_back(
            {key, std::make_shared<const Pattern>(key), numberOf(&value, fmt::format("'{}' in alpha_pattern", key))});
    }
}

double LoraConfig::alphaOf(const std::string& module) const {
    for (const Alpha& alpha : alphas_) {
        const std::optional<bool> matches = alpha.pattern->matches(module);
        if (!matches) {
            failAt(path_, "'{}' in its alpha_pattern is invalid or too complex as a regular expression; simplify it.",
                   alpha.key);
        }
        if (*matches) {
            return alpha.value;
        }
    }
    const auto literal = std::ranges::find(alphas_, module, &Alpha::key);
    return literal == alphas_.end() ? alpha_ : literal->value;
}

} // namespace ws
