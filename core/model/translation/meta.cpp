#include "formats/meta.h"

#include "architecture/rope.h"
#include "formats/side_files.h"
#include "model/translation/gguf_rope.h"
#include "model/translation/source_config.h"

namespace ws {
namespace {

constexpr int64_t llama3Vocabulary = 128'256;

void requireKnownKeys(const Json& params) {
    for (const auto& [key, value] : params.items()) {
        const bool isKnown = isOneOf(key, {"dim",
                                           "n_layers",
                                           "n_heads",
                                           "n_kv_heads",
                                           "head_dim",
                                           "vocab_size",
                                           "multiple_of",
                                           "ffn_dim_multiplier",
                                           "hidden_dim",
                                           "norm_eps",
                                           "rope_theta",
                                           "use_scaled_rope",
                                           "rope_scale_factor",
                                           "rope_scaling_factor",
                                           "sliding_window",
                                           "max_seq_len",
                                           "max_position_embeddings",
                                           "max_batch_size",
                                           "tied_embeddings",
                                           "dropout"});
        // Llama 3's own code writes -1 for the sizes of a vision model that is not there.
        const bool isUnset = value.is_null() || value == false || key.starts_with("vision_max") ||
                             (key.starts_with("vision_") && value == -1);
        if (!isKnown && !isUnset) {
            refuse("its params.json sets \"{}\", which is not known to carry over", key);
        }
    }
}

/// Meta's files say only that the frequencies are stretched. Its own configs for transformers give the factor.
Json metaRopeScaling(const Json& params, Translation& translation) {
    const auto hasSizes = [&](int64_t hidden, int64_t layers) {
        return asSize(member(params, "dim")) == hidden && asSize(member(params, "n_layers")) == layers;
    };
    const bool isSmallLlama32 = hasSizes(2048, 16) || hasSizes(3072, 28);
    std::optional<double> factor = asNumber(member(params, "rope_scale_factor"));
    factor = factor ? factor : asNumber(member(params, "rope_scaling_factor"));
    if (!factor) {
        factor = isSmallLlama32 ? 32 : 8;
        translation.notes.push_back(
            fmt::format("params.json gives no RoPE scaling factor, so the config has Llama {}'s, {}.",
                        isSmallLlama32 ? "3.2" : "3.1", *factor));
    }
    return llama3RopeScaling(*factor);
}

int64_t usualMetaContext(const Json& config, bool isLlama3) {
    if (config.contains("rope_scaling")) {
        return 131'072;
    }
    return isLlama3 ? 8192 : config["rope_theta"] > 10'000 || config.contains("sliding_window") ? 16'384 : 4096;
}

/// Of a tensor whose size params.json may state too.
int64_t metaRows(const Model& model, const Json& params, const char* key, const char* name) {
    const Weight* weight = model.find(name);
    if (weight == nullptr) {
        refuse("it has no {}", name);
    }
    const int64_t rows = asMatrix(weight->values->shape()).rows;
    if (const int64_t stated = asSize(member(params, key)).value_or(0); stated > 0 && stated != rows) {
        refuse("the {} in its params.json is not that of '{}'", key, name);
    }
    return rows;
}

} // namespace

Architecture describeMeta(const Model& model, Translation& translation) {
    if (sideFile(model.container, metaParamsFileName) == nullptr) {
        refuse("its params.json cannot be read");
    }
    const Json params = metaParams(model.container);
    requireKnownKeys(params);
    const auto size = [&](const char* key, int64_t fallback = 0) {
        return asSize(member(params, key)).value_or(fallback);
    };
    if (model.find("output.weight") == nullptr && !isTrue(member(params, "tied_embeddings"))) {
        refuse("it has no output.weight");
    }
    const int64_t vocabulary = metaRows(model, params, "vocab_size", "tok_embeddings.weight");
    const bool isLlama3 = vocabulary == llama3Vocabulary;
    Json config{{"vocab_size", vocabulary},
                {"hidden_size", size("dim")},
                {"intermediate_size", metaRows(model, params, "hidden_dim", "layers.0.feed_forward.w1.weight")},
                {"num_hidden_layers", size("n_layers")},
                {"num_attention_heads", size("n_heads")},
                {"num_key_value_heads", size("n_kv_heads", size("n_heads"))},
                {"head_dim", size("head_dim", size("dim") / std::max<int64_t>(size("n_heads"), 1))},
                {"hidden_act", "silu"},
                {"rms_norm_eps", asNumber(member(params, "norm_eps")).value_or(1e-5)},
                {"rope_theta", asNumber(member(params, "rope_theta")).value_or(10'000)},
                {"bos_token_id", isLlama3 ? 128'000 : 1},
                {"eos_token_id", isLlama3 ? Json::array({128'001, 128'009}) : Json(2)}};
    if (const Json* window = member(params, "sliding_window"); window != nullptr && !window->is_null()) {
        if (!asSize(window)) {
            refuse("its sliding window differs from layer to layer");
        }
        config["sliding_window"] = *window;
    }
    if (isTrue(member(params, "use_scaled_rope"))) {
        config["rope_scaling"] = metaRopeScaling(params, translation);
    }
    int64_t context = size("max_position_embeddings", size("max_seq_len"));
    if (context == 0) {
        context = usualMetaContext(config, isLlama3);
        translation.notes.push_back(
            fmt::format("params.json gives no context length, so the config says {}.", context));
    }
    config["max_position_embeddings"] = context;
    const Family& family = familyOf(config.contains("sliding_window") ? "mistral" : "llama");
    Architecture architecture = Architecture::withDefaults(family).withConfig(std::move(config));
    ropeOf(architecture, 0); // It refuses what is unusable.
    return architecture;
}

} // namespace ws
