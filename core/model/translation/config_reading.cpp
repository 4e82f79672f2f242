#include "model/translation/config_reading.h"

#include "model/config.h"

#include <cmath>

namespace ws {

Decoder readDecoder(const Architecture& architecture) {
    const Json& config = architecture.config();
    requireLanguageModelClass(config);
    requireAsDescribed(config, architecture);
    requireUsual(config, "is_causal", {true});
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
