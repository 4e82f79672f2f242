#include "formats/meta.h"

#include "formats/side_files.h"
#include "model/translation/decoder.h"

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
void chooseRopeScaling(const Json& params, Decoder& decoder, Translation& translation) {
    const bool isSmallLlama32 =
        (decoder.hidden == 2048 && decoder.layers == 16) || (decoder.hidden == 3072 && decoder.layers == 28);
    std::optional<double> factor = asNumber(member(params, "rope_scale_factor"));
    factor = factor ? factor : asNumber(member(params, "rope_scaling_factor"));
    if (!factor) {
        factor = isSmallLlama32 ? 32 : 8;
        translation.notes.push_back(
            fmt::format("params.json gives no RoPE scaling factor, so the config has Llama {}'s, {}.",
                        isSmallLlama32 ? "3.2" : "3.1", *factor));
    }
    decoder.settings["rope_scaling"] = llama3RopeScaling(*factor);
}

int64_t usualContext(const Decoder& decoder, bool isLlama3) {
    if (decoder.settings.contains("rope_scaling")) {
        return 131'072;
    }
    return isLlama3 ? 8192 : decoder.ropeBase > 10'000 || decoder.settings.contains("sliding_window") ? 16'384 : 4096;
}

} // namespace

Decoder describeMeta(const Model& model, Translation& translation) {
    if (sideFile(model.container, metaParamsFileName) == nullptr) {
        refuse("its params.json cannot be read");
    }
    const Json params = metaParams(model.container);
    requireKnownKeys(params);
    const auto size = [&](const char* key, int64_t fallback = 0) {
        return asSize(member(params, key)).value_or(fallback);
    };
    Decoder decoder{"llama", size("dim"), size("n_layers"), size("n_heads"), size("n_kv_heads", size("n_heads"))};
    decoder.headSize = size("head_dim", decoder.hidden / std::max<int64_t>(decoder.heads, 1));
    decoder.normEpsilon = asNumber(member(params, "norm_eps")).value_or(1e-5);
    decoder.ropeBase = asNumber(member(params, "rope_theta")).value_or(decoder.ropeBase);
    if (const Json* window = member(params, "sliding_window"); window != nullptr && !window->is_null()) {
        if (!asSize(window)) {
            refuse("its sliding window differs from layer to layer");
        }
        decoder.type = "mistral";
        decoder.settings["sliding_window"] = *window;
    }
    if (isTrue(member(params, "use_scaled_rope"))) {
        chooseRopeScaling(params, decoder, translation);
    }
    if (model.find("output.weight") == nullptr && !isTrue(member(params, "tied_embeddings"))) {
        refuse("it has no output.weight");
    }
    for (const auto& [key, name] :
         {std::pair{"vocab_size", "tok_embeddings.weight"}, {"hidden_dim", "layers.0.feed_forward.w1.weight"}}) {
        const Weight* weight = model.find(name);
        if (size(key) > 0 && weight != nullptr && asMatrix(weight->values->shape()).rows != size(key)) {
            refuse("the {} in its params.json is not that of '{}'", key, name);
        }
    }
    const Weight* embedding = model.find("tok_embeddings.weight");
    const bool isLlama3 = embedding != nullptr && asMatrix(embedding->values->shape()).rows == llama3Vocabulary;
    decoder.settings.update({{"bos_token_id", isLlama3 ? 128'000 : 1},
                             {"eos_token_id", isLlama3 ? Json::array({128'001, 128'009}) : Json(2)}});
    decoder.context = size("max_position_embeddings", size("max_seq_len"));
    if (decoder.context == 0) {
        decoder.context = usualContext(decoder, isLlama3);
        translation.notes.push_back(
            fmt::format("params.json gives no context length, so the config says {}.", decoder.context));
    }
    return decoder;
}

} // namespace ws
