#include "model/translation/gguf_settings.h"

#include "formats/gguf/writer.h"
#include "model/translation/config_reading.h"
#include "model/translation/tensor_table.h"

namespace ws {
namespace {

/// The engine runs more than this.
void requireWhatLlamaCppHas(const Json& config, const Family& family) {
    for (const auto& [key, values] : family.fact("/gguf/requires").items()) {
        requireUsual(config, key.c_str(), values.get<std::vector<Json>>());
    }
}

Json yarnScaling(const RopeSettings& rope, const Decoder& decoder) {
    requireUsual(rope.stated, "beta_fast", {32});
    requireUsual(rope.stated, "beta_slow", {1});
    requireUsual(rope.stated, "truncate", {true});
    const double factor = yarnFactorOf(rope, decoder);
    Json scaling{{"rope_type", "yarn"}, {"factor", factor}, {"original_max_position_embeddings", rope.originalContext}};
    if (setting(rope.stated, "attention_factor") != nullptr) {
        // llama.cpp's factor multiplies the usual one, which transformers' replaces.
        scaling["attention_factor"] = numberIn(rope.stated, "attention_factor") / yarnAttentionFactor(factor);
    }
    return scaling;
}

void readRope(const Json& config, GgufSettings& settings) {
    const RopeSettings rope = readRopeSettings(config, settings.decoder, {"linear", "yarn", "llama3"});
    if (rope.kind == "linear") {
        settings.scaling = {{"rope_type", "linear"}, {"factor", numberIn(rope.stated, "factor")}};
    } else if (rope.kind == "yarn") {
        settings.scaling = yarnScaling(rope, settings.decoder);
    } else if (rope.kind == "llama3" && !isTrue(&familyOf(settings.decoder.type).fact("/gguf/llama3_rope"))) {
        refuse("llama.cpp has no llama3 RoPE scaling for {}", settings.architecture);
    } else if (rope.kind == "llama3") {
        settings.scaling = llama3ScalingOf(rope);
    }
}

/// The shortest of the layers' windows, if that is shorter than the context.
int64_t slidingWindow(const Architecture& architecture, const Decoder& decoder) {
    int64_t shortest = decoder.context;
    constexpr int64_t mostLayers = 10'000;
    for (int64_t layer = 0; layer < std::min(decoder.layers, mostLayers); ++layer) {
        const int64_t window = architecture.windowOf(layer);
        shortest = window > 0 ? std::min(shortest, window) : shortest;
    }
    return shortest < decoder.context ? shortest : 0;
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
    const Family& family = familyOf(type);
    const std::optional<Architecture> architecture = Architecture::of(config);
    if (!architecture || !isTrue(&family.fact("/gguf/translated"))) {
        refuse("its architecture is '{}', and only {} are translated", type, familiesWith("/gguf/translated"));
    }
    requireWhatLlamaCppHas(config, family);
    GgufSettings settings{readDecoder(*architecture), asText(&family.fact("/gguf/architecture"))};
    const Decoder& decoder = settings.decoder;
    if (isTrue(&family.fact("/gguf/heads_fill_hidden")) && decoder.heads * decoder.headSize != decoder.hidden) {
        refuse("its heads do not add up to its hidden size, as they must for llama.cpp's {}", type);
    }
    if (decoder.isRotary()) {
        readRope(config, settings);
    }
    settings.window = slidingWindow(*architecture, decoder);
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
    keys.setFloat(prefix + normEpsilonKeyOf(familyOf(decoder.type)), decoder.normEpsilon);
    if (!decoder.isRotary()) {
        return properties;
    }
    keys.setSize(prefix + "attention.head_count_kv", decoder.keyValueHeads);
    keys.setSize(prefix + "attention.key_length", decoder.headSize);
    keys.setSize(prefix + "attention.value_length", decoder.headSize);
    setRopeKeys(keys, prefix + "rope.", settings);
    return properties;
}

} // namespace ws
