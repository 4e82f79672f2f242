#include "model/translation/config_reading.h"

#include "model/config.h"

#include <cmath>

namespace ws {
namespace {

/// transformers' own classes ignore keys that they do not know, so only theirs can change what a model computes.
void requireOwnClass(const Json& config, const Family& family) {
    const std::string name = modelClass(config);
    const std::string folded = lowerCase(name);
    if (!name.empty() && folded != lowerCase(family.className) && folded != family.modelType + "model") {
        refuse("it is a {}, and not a {}", name, family.className);
    }
    const Json* classes = setting(config, "auto_map");
    if (classes != nullptr && (classes->contains("AutoModelForCausalLM") || classes->contains("AutoModel"))) {
        refuse("the auto_map in its config names code of its own, which may compute anything");
    }
    requireUsual(config, "is_causal", {true});
    requireUsual(config, "per_layer_config", {Json::object()});
}

int64_t positiveSize(const Architecture& architecture, const std::string& axis) {
    const int64_t size = architecture.size(axis);
    if (size < 1) {
        const std::string key = architecture.keyOf(axis);
        refuse("its config has no usable size as {}", key.empty() ? axis : key);
    }
    return size;
}

double positiveNumber(const Architecture& architecture, const std::string& name) {
    const std::string key = architecture.keyOf(name);
    const Json usual = Architecture::withDefaults(architecture.family()).value(name);
    return numberIn(architecture.config(), key.c_str(), asNumber(&usual).value_or(0));
}

} // namespace

const Json* setting(const Json& object, const char* key) {
    const Json* value = member(object, key);
    return value != nullptr && !value->is_null() ? value : nullptr;
}

int64_t sizeIn(const Json& object, const char* key, int64_t fallback) {
    const Json* value = setting(object, key);
    const int64_t size = value != nullptr ? asSize(value).value_or(0) : fallback;
    if (size < 1 || size > INT32_MAX) {
        refuse("its config has no usable size as {}", key);
    }
    return size;
}

double numberIn(const Json& object, const char* key, double fallback) {
    const Json* value = setting(object, key);
    const double number = value != nullptr ? asNumber(value).value_or(0) : fallback;
    if (std::isnan(number) || number < std::numeric_limits<float>::min() ||
        number > std::numeric_limits<float>::max()) {
        refuse("its config has no positive number as {}", key);
    }
    return number;
}

void requireUsual(const Json& object, const char* key, const std::vector<Json>& usual) {
    if (const Json* value = setting(object, key); value != nullptr && std::ranges::count(usual, *value) == 0) {
        refuse("its config sets {} to {}, which is not supported there", key, value->dump());
    }
}

Decoder readDecoder(const Architecture& architecture) {
    const Json& config = architecture.config();
    requireOwnClass(config, architecture.family());
    if (architecture.hasBlock(Block::CrossAttention, 0)) {
        requireUsual(config, "add_cross_attention", {false});
    }
    Decoder decoder{architecture.family().modelType};
    decoder.hidden = positiveSize(architecture, "hidden");
    decoder.layers = positiveSize(architecture, "layers");
    decoder.heads = positiveSize(architecture, "heads");
    decoder.keyValueHeads = positiveSize(architecture, "kv_heads");
    decoder.headSize = positiveSize(architecture, "head_size");
    decoder.context = positiveSize(architecture, "context");
    decoder.normEpsilon = positiveNumber(architecture, "norm_epsilon");
    if (decoder.isRotary()) {
        requireUsual(config, "partial_rotary_factor", {1});
        decoder.ropeBase = positiveNumber(architecture, "rope_base");
    }
    return decoder;
}

// Before transformers 5 the scaling was in `rope_scaling` and the base beside it. Now both are in `rope_parameters`.
RopeSettings readRopeSettings(const Json& config, Decoder& decoder, std::initializer_list<std::string_view> kinds) {
    const Json* stated = setting(config, "rope_scaling");
    stated = stated != nullptr && !stated->empty() ? stated : setting(config, "rope_parameters");
    const Json rope = stated != nullptr ? *stated : Json::object();
    const Json* named = setting(rope, "rope_type");
    named = named != nullptr ? named : setting(rope, "type");
    const std::string kind = named != nullptr ? asText(named) : "default";
    if (!rope.is_object() || (kind != "default" && !isOneOf(kind, kinds))) {
        refuse("its RoPE scaling {} is not supported there", (named != nullptr ? *named : rope).dump());
    }
    for (const auto& [key, value] : rope.items()) {
        if (!value.is_null() &&
            !isOneOf(key, {"rope_type", "type", "rope_theta", "factor", "original_max_position_embeddings",
                           "low_freq_factor", "high_freq_factor", "attention_factor", "beta_fast", "beta_slow",
                           "truncate", "finetuned", "partial_rotary_factor"})) {
            refuse("its RoPE settings have {}, which is not supported there", key);
        }
    }
    requireUsual(rope, "partial_rotary_factor", {1});
    decoder.ropeBase = numberIn(rope, "rope_theta", decoder.ropeBase);
    constexpr const char* originalKey = "original_max_position_embeddings";
    return {rope, kind, sizeIn(config, originalKey, sizeIn(rope, originalKey, decoder.context))};
}

Json llama3ScalingOf(const RopeSettings& rope) {
    Json scaling{{"rope_type", "llama3"}, {"original_max_position_embeddings", rope.originalContext}};
    for (const char* key : {"factor", "low_freq_factor", "high_freq_factor"}) {
        scaling[key] = numberIn(rope.stated, key);
    }
    if (scaling["high_freq_factor"] <= scaling["low_freq_factor"]) {
        refuse("its high_freq_factor is not above its low_freq_factor");
    }
    return scaling;
}

double yarnFactorOf(const RopeSettings& rope, const Decoder& decoder) {
    const double factor = numberIn(rope.stated, "factor",
                                   static_cast<double>(decoder.context) / static_cast<double>(rope.originalContext));
    if (factor < 1) {
        refuse("its YaRN factor is below 1");
    }
    return factor;
}

} // namespace ws
