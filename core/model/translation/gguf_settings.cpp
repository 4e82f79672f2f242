#include "model/translation/gguf_settings.h"

#include "formats/gguf/writer.h"
#include "model/config.h"
#include "model/translation/tensor_table.h"

#include <cmath>

namespace ws {
namespace {

/// Null also where the value is null.
const Json* setting(const Json& object, const char* key) {
    const Json* value = member(object, key);
    return value != nullptr && !value->is_null() ? value : nullptr;
}

int64_t sizeIn(const Json& object, const char* key, int64_t fallback = 0) {
    const Json* value = setting(object, key);
    const int64_t size = value != nullptr ? asSize(value).value_or(0) : fallback;
    if (size < 1 || size > INT32_MAX) {
        refuse("its config has no usable size as {}", key);
    }
    return size;
}

double numberIn(const Json& object, const char* key, double fallback = 0) {
    const Json* value = setting(object, key);
    const double number = value != nullptr ? asNumber(value).value_or(0) : fallback;
    if (std::isnan(number) || number < std::numeric_limits<float>::min() ||
        number > std::numeric_limits<float>::max()) {
        refuse("its config has no positive number as {}", key);
    }
    return number;
}

/// The key must be absent or have one of the values that llama.cpp assumes.
void requireUsual(const Json& object, const char* key, std::initializer_list<Json> usual) {
    if (const Json* value = setting(object, key); value != nullptr && std::ranges::count(usual, *value) == 0) {
        refuse("its config sets {} to {}, which llama.cpp would not follow", key, value->dump());
    }
}

/// transformers' own classes ignore keys that they do not know, so only theirs can change what a model computes.
void requireOwnClass(const Json& config, const std::string& type) {
    const std::string_view usual = classOfDecoder(type);
    if (usual.empty()) {
        refuse("its architecture is '{}', and only llama, mistral, qwen2, qwen3 and gpt2 are translated", type);
    }
    const std::string name = modelClass(config);
    const std::string folded = lowerCase(name);
    if (!name.empty() && folded != lowerCase(usual) && folded != type + "model") {
        refuse("it is a {}, and only {} is translated", name, usual);
    }
    const Json* classes = setting(config, "auto_map");
    if (classes != nullptr && (classes->contains("AutoModelForCausalLM") || classes->contains("AutoModel"))) {
        refuse("the auto_map in its config names code of its own, which may compute anything");
    }
    requireUsual(config, "is_causal", {true});
    requireUsual(config, "per_layer_config", {Json::object()});
}

Decoder gpt2Decoder(const Json& config) {
    requireUsual(config, "activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
    requireUsual(config, "scale_attn_weights", {true});
    requireUsual(config, "scale_attn_by_inverse_layer_idx", {false});
    requireUsual(config, "add_cross_attention", {false});
    Decoder decoder{"gpt2", sizeIn(config, "n_embd"), sizeIn(config, "n_layer"), sizeIn(config, "n_head")};
    decoder.keyValueHeads = decoder.heads;
    decoder.headSize = decoder.hidden / decoder.heads;
    decoder.context = sizeIn(config, "n_positions", 1024);
    decoder.normEpsilon = numberIn(config, "layer_norm_epsilon", 1e-5);
    return decoder;
}

Decoder llamaDecoder(const Json& config, const std::string& type) {
    requireUsual(config, "hidden_act", {"silu", "swish"});
    requireUsual(config, "partial_rotary_factor", {1});
    if (type == "qwen3") {
        requireUsual(config, "attention_bias", {false});
    }
    Decoder decoder{type, sizeIn(config, "hidden_size"), sizeIn(config, "num_hidden_layers"),
                    sizeIn(config, "num_attention_heads")};
    decoder.keyValueHeads = sizeIn(config, "num_key_value_heads", decoder.heads);
    decoder.headSize = sizeIn(config, "head_dim", type == "qwen3" ? 128 : decoder.hidden / decoder.heads);
    const int64_t usualContext = type == "llama" ? 2048 : type == "mistral" ? 131'072 : 32'768;
    decoder.context = sizeIn(config, "max_position_embeddings", usualContext);
    decoder.normEpsilon = numberIn(config, "rms_norm_eps", 1e-6);
    return decoder;
}

Json yarnScaling(const Json& rope, int64_t context, int64_t original) {
    requireUsual(rope, "beta_fast", {32});
    requireUsual(rope, "beta_slow", {1});
    requireUsual(rope, "truncate", {true});
    const double factor = numberIn(rope, "factor", static_cast<double>(context) / static_cast<double>(original));
    if (factor < 1) {
        refuse("its YaRN factor is below 1");
    }
    Json scaling{{"rope_type", "yarn"}, {"factor", factor}, {"original_max_position_embeddings", original}};
    if (setting(rope, "attention_factor") != nullptr) {
        // llama.cpp's factor multiplies the usual one, which transformers' replaces.
        scaling["attention_factor"] = numberIn(rope, "attention_factor") / (1 + 0.1 * std::log(factor));
    }
    return scaling;
}

Json llama3Scaling(const Json& rope, const GgufSettings& settings, int64_t original) {
    if (settings.architecture != "llama") {
        refuse("llama.cpp has no llama3 RoPE scaling for {}", settings.architecture);
    }
    Json scaling{{"rope_type", "llama3"}, {"original_max_position_embeddings", original}};
    for (const char* key : {"factor", "low_freq_factor", "high_freq_factor"}) {
        scaling[key] = numberIn(rope, key);
    }
    if (scaling["high_freq_factor"] <= scaling["low_freq_factor"]) {
        refuse("its high_freq_factor is not above its low_freq_factor");
    }
    return scaling;
}

/// Before transformers 5 the scaling was in `rope_scaling` and the base beside it. Now both are in `rope_parameters`.
void readRope(const Json& config, GgufSettings& settings) {
    const Json* stated = setting(config, "rope_scaling");
    stated = stated != nullptr && !stated->empty() ? stated : setting(config, "rope_parameters");
    const Json rope = stated != nullptr ? *stated : Json::object();
    const Json* named = setting(rope, "rope_type");
    named = named != nullptr ? named : setting(rope, "type");
    const std::string kind = named != nullptr ? asText(named) : "default";
    if (!rope.is_object() || !isOneOf(kind, {"default", "linear", "yarn", "llama3"})) {
        refuse("its RoPE scaling {} is not known to carry over", (named != nullptr ? *named : rope).dump());
    }
    for (const auto& [key, value] : rope.items()) {
        if (!value.is_null() &&
            !isOneOf(key, {"rope_type", "type", "rope_theta", "factor", "original_max_position_embeddings",
                           "low_freq_factor", "high_freq_factor", "attention_factor", "beta_fast", "beta_slow",
                           "truncate", "finetuned", "partial_rotary_factor"})) {
            refuse("its RoPE settings have {}, which is not known to carry over", key);
        }
    }
    requireUsual(rope, "partial_rotary_factor", {1});
    Decoder& decoder = settings.decoder;
    decoder.ropeBase = numberIn(rope, "rope_theta", numberIn(config, "rope_theta", decoder.ropeBase));
    constexpr const char* originalKey = "original_max_position_embeddings";
    const int64_t original = sizeIn(config, originalKey, sizeIn(rope, originalKey, decoder.context));
    if (kind == "linear") {
        settings.scaling = {{"rope_type", "linear"}, {"factor", numberIn(rope, "factor")}};
    } else if (kind == "yarn") {
        settings.scaling = yarnScaling(rope, decoder.context, original);
    } else if (kind == "llama3") {
        settings.scaling = llama3Scaling(rope, settings, original);
    }
}

int64_t slidingWindow(const Json& config, const Decoder& decoder) {
    constexpr int64_t usualWindow = 4096;
    const bool slides =
        decoder.type == "mistral" || (decoder.type.starts_with("qwen") && isTrue(member(config, "use_sliding_window")));
    const Json* stated = member(config, "sliding_window");
    if (!slides || (stated != nullptr && stated->is_null())) {
        return 0;
    }
    const int64_t window = sizeIn(config, "sliding_window", usualWindow);
    return window < decoder.context ? window : 0;
}

void setRopeKeys(GgufKeys& keys, const std::string& prefix, const GgufSettings& settings) {
    keys.setSize(prefix + "dimension_count", settings.decoder.headSize);
    keys.setFloat(prefix + "freq_base", settings.decoder.ropeBase);
    const Json& scaling = settings.scaling;
    const std::string kind = asText(member(scaling, "rope_type"));
    if (kind == "linear" || kind == "yarn") {
        keys.setText(prefix + "scaling.type", kind);
        keys.setFloat(prefix + "scaling.factor", numberIn(scaling, "factor"));
    }
    if (kind == "yarn") {
        keys.setSize(prefix + "scaling.original_context_length", sizeIn(scaling, "original_max_position_embeddings"));
    }
    if (scaling.contains("attention_factor")) {
        keys.setFloat(prefix + "scaling.attn_factor", numberIn(scaling, "attention_factor"));
    }
}

} // namespace

GgufSettings readGgufSettings(const Json& config) {
    const std::string type = asText(member(config, "model_type"));
    requireOwnClass(config, type);
    GgufSettings settings{type == "gpt2" ? gpt2Decoder(config) : llamaDecoder(config, type),
                          type == "mistral" ? "llama" : type};
    const Decoder& decoder = settings.decoder;
    if (isOneOf(type, {"gpt2", "qwen2"}) && decoder.heads * decoder.headSize != decoder.hidden) {
        refuse("its heads do not add up to its hidden size, as they must for llama.cpp's {}", type);
    }
    if (type != "gpt2") {
        readRope(config, settings);
        settings.window = slidingWindow(config, decoder);
    }
    return settings;
}

std::vector<Property> ggufKeysFor(const GgufSettings& settings) {
    const Decoder& decoder = settings.decoder;
    const std::string prefix = settings.architecture + ".";
    std::vector<Property> properties;
    GgufKeys keys(properties);
    keys.setText("general.architecture", settings.architecture);
    keys.setText("general.type", "model");
    keys.setSize(prefix + "vocab_size", decoder.vocabulary);
    keys.setSize(prefix + "context_length", settings.window > 0 ? settings.window : decoder.context);
    keys.setSize(prefix + "embedding_length", decoder.hidden);
    keys.setSize(prefix + "block_count", decoder.layers);
    keys.setSize(prefix + "feed_forward_length", decoder.mlp);
    keys.setSize(prefix + "attention.head_count", decoder.heads);
    if (decoder.type == "gpt2") {
        keys.setFloat(prefix + "attention.layer_norm_epsilon", decoder.normEpsilon);
        return properties;
    }
    keys.setSize(prefix + "attention.head_count_kv", decoder.keyValueHeads);
    keys.setSize(prefix + "attention.key_length", decoder.headSize);
    keys.setSize(prefix + "attention.value_length", decoder.headSize);
    keys.setFloat(prefix + "attention.layer_norm_rms_epsilon", decoder.normEpsilon);
    setRopeKeys(keys, prefix + "rope.", settings);
    return properties;
}

} // namespace ws
