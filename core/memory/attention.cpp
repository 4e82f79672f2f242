#include "memory/attention.h"

#include "formats/gguf/reader.h"
#include "memory/families.h"
#include "model/config.h"
#include "model/translation/translation.h"

namespace ws {
namespace {

using Keys = std::initializer_list<const char*>;

/// Its message follows "since".
class Underivable : public Error {
public:
    using Error::Error;
};

/// The first that is stated.
int64_t sizeIn(const Json& config, Keys keys, int64_t fallback = 0) {
    for (const char* key : keys) {
        if (const Json* value = member(config, key)) {
            if (const std::optional<int64_t> size = asSize(value)) {
                return *size;
            }
            if (!value->is_null()) {
                fail<Underivable>("its {} is not one whole number", key);
            }
            fallback = 0; // As in transformers, null switches a default off.
        }
    }
    return fallback;
}

bool hasAny(const Json& config, Keys keys) {
    return std::ranges::any_of(keys, [&](const char* key) {
        const Json* value = member(config, key);
        return value != nullptr && !value->is_null() && *value != false && *value != 0;
    });
}

/// GGUF's keys, under the names that a config has for them.
Json configOfGguf(const Model& model, const std::string& architecture) {
    Json config{{"model_type", architecture}};
    for (const auto& [from, to] : {std::pair{"block_count", "num_hidden_layers"},
                                   {"embedding_length", "hidden_size"},
                                   {"context_length", "max_position_embeddings"},
                                   {"attention.head_count", "num_attention_heads"},
                                   {"attention.head_count_kv", "num_key_value_heads"},
                                   {"attention.key_length", "head_dim"},
                                   {"attention.value_length", "v_head_dim"},
                                   {"attention.kv_lora_rank", "kv_lora_rank"},
                                   {"ssm.state_size", "state_size"}}) {
        if (const Json* value = ggufValue(model.container, architecture + "." + from)) {
            config[to] = *value;
        }
    }
    return config;
}

Json languageConfigOf(const Model& model) {
    if (const std::string architecture = ggufArchitectureOf(model); !architecture.empty()) {
        return configOfGguf(model, architecture);
    }
    if (model.translation && model.translation->refusal.empty()) {
        return model.translation->config;
    }
    const Json config = readConfig(model);
    const Json* text = member(config, "text_config");
    return text != nullptr && text->is_object() && !isEncoderFamily(model.modelType) ? *text : config;
}

void readHeads(const Json& config, const AttentionFamily& family, AttentionShape& attention) {
    attention.ownContext = sizeIn(config, {"max_target_positions", "max_position_embeddings", "n_positions"});
    attention.heads = sizeIn(
        config, {"decoder_attention_heads", "num_attention_heads", "n_head", "n_heads", "num_heads"}, family.heads);
    int64_t shared = sizeIn(config, {"num_key_value_heads", "num_kv_heads"}, family.keyValueHeads);
    if (family.hasMultiQuerySwitch && !hasAny(config, {"new_decoder_architecture"})) {
        shared = !config.contains("multi_query") || hasAny(config, {"multi_query"}) ? 1 : 0;
    }
    attention.keyValueHeads = shared > 0 ? shared : attention.heads;
}

bool generatesNothing(const Json& config) {
    const std::string name = modelClass(config);
    const bool isTimms = config.contains("pretrained_cfg");
    return (isEncoderFamily(asText(member(config, "model_type"))) && !hasAny(config, {"is_decoder"})) || isTimms ||
           std::ranges::any_of(std::array{"EncoderModel", "ForMaskedLM", "ForImageClassification", "ForCTC"},
                               [&](const char* end) { return name.ends_with(end); });
}

void requirePlainAttention(const Json& config, bool isKnown) {
    const std::string type = asText(member(config, "model_type"));
    if (hasAny(config, {"kv_lora_rank"})) {
        fail<Underivable>("it has latent attention, which runtimes cache in different forms");
    }
    if (hasAny(config, {"state_size", "mamba_d_state", "ssm_state_size", "linear_num_key_heads"}) ||
        type.starts_with("rwkv")) {
        fail<Underivable>("it has state-space or recurrent layers, whose state is not keys and values");
    }
    if (type.empty()) {
        fail<Underivable>("no config names its architecture");
    }
    if (!isKnown) {
        fail<Underivable>("Weightscope does not know how the architecture '{}' attends", type);
    }
    for (const char* key : {"add_cross_attention", "kv_sharing_modes", "num_kv_shared_layers", "per_layer_config",
                            "use_bidirectional_attention", "attention_chunk_size"}) {
        if (hasAny(config, {key})) {
            fail<Underivable>("its config sets {}, which changes what is cached", key);
        }
    }
}

std::vector<int64_t> listedWindows(const Json& types, int64_t layers, int64_t window) {
    if (std::ssize(types) != layers) {
        fail<Underivable>("its config has {} and {}", countOf(layers, "layer"),
                          countOf(std::ssize(types), "layer type"));
    }
    std::vector<int64_t> windows;
    windows.reserve(types.size());
    for (const Json& each : types) {
        const std::string type = asText(&each);
        if (type != "full_attention" && (type != "sliding_attention" || window == 0)) {
            fail<Underivable>("the cache of its '{}' layers is not known", type);
        }
        windows.push_back(type == "full_attention" ? 0 : window);
    }
    return windows;
}

std::vector<int64_t> windowsOf(const Json& config, const AttentionFamily& family, int64_t layers) {
    using enum AttentionFamily::Window;
    const bool isOn = family.windowRule == Stated || hasAny(config, {"use_sliding_window"});
    const int64_t window = isOn ? sizeIn(config, {"sliding_window"}, family.window) : 0;
    if (const Json* types = member(config, "layer_types"); types != nullptr && types->is_array()) {
        return listedWindows(*types, layers, window);
    }
    if (window > 0 && family.windowRule == ListedOnly) {
        fail<Underivable>("its config does not say which layers have the sliding window");
    }
    constexpr int64_t usualFirstWindowed = 28;
    const int64_t first = family.windowRule == LateOnes ? sizeIn(config, {"max_window_layers"}, usualFirstWindowed) : 0;
    const int64_t period = family.fullEvery > 0 ? sizeIn(config, {"sliding_window_pattern"}, family.fullEvery) : 0;
    std::vector<int64_t> windows(static_cast<size_t>(layers));
    for (int64_t layer = first; layer < layers; ++layer) {
        windows[static_cast<size_t>(layer)] = period > 0 && (layer + 1) % period == 0 ? 0 : window;
    }
    return windows;
}

/// A config that was edited, or belongs to another model, must not pass for the truth.
void requireAgreement(const LoadedModel& loaded, const AttentionShape& attention, int64_t layers) {
    const auto isDecoders = [&](const std::string& stack) {
        return !attention.attendsToEncoder || contains(stack, "decoder");
    };
    if (std::ranges::none_of(loaded.stacks,
                             [&](const auto& stack) { return isDecoders(stack.first) && stack.second == layers; })) {
        fail<Underivable>("its tensors are not those of the {} that its config states", countOf(layers, "layer"));
    }
    const int64_t keys = checkedMul(attention.keyValueHeads, attention.keySize);
    const int64_t values = checkedMul(attention.keyValueHeads, attention.valueSize);
    const int64_t fused = checkedAdd(checkedMul(attention.heads, attention.keySize), checkedAdd(keys, values));
    for (const LoadedParameter& parameter : loaded.parameters) {
        const int64_t expected = parameter.split == Split::FusedHeads ? fused : keys;
        const bool makesKeys = parameter.split == Split::FusedHeads || parameter.split == Split::KeyValueHeads;
        if (makesKeys && parameter.role == Role::Linear && isDecoders(parameter.stack) &&
            parameter.shape.front() != expected && parameter.shape.front() != expected - keys + values) {
            fail<Underivable>("'{}' has {} outputs where its config calls for {}", parameter.name,
                              formatCount(parameter.shape.front()), formatCount(expected));
        }
    }
}

void deriveCache(const Json& config, const AttentionFamily& family, const LoadedModel& loaded,
                 AttentionShape& attention) {
    const int64_t layers =
        sizeIn(config, {"decoder_layers", "num_decoder_layers", "num_hidden_layers", "n_layer", "num_layers"});
    const int64_t hidden = sizeIn(config, {"hidden_size", "n_embd", "n_embed", "d_model"});
    attention.keySize = sizeIn(config, {"head_dim", "d_kv"}, family.headSize);
    if (attention.keySize == 0 && attention.heads > 0) {
        attention.keySize = hidden / attention.heads;
    }
    if (std::min({layers, attention.heads, attention.keySize}) < 1) {
        fail<Underivable>("its config does not state its layers, heads and their size");
    }
    attention.valueSize = std::max<int64_t>(1, sizeIn(config, {"v_head_dim"}, attention.keySize));
    attention.attendsToEncoder = family.isEncoderDecoder && !isCausalLanguageModel(config);
    attention.encoderTokens = sizeIn(config, {"max_source_positions"});
    requireAgreement(loaded, attention, layers);
    attention.windows = windowsOf(config, family, layers);
}

} // namespace

AttentionShape attentionOf(const Model& model, const LoadedModel& loaded) {
    const Json config = languageConfigOf(model);
    const std::string type = asText(member(config, "model_type"));
    const bool isGguf = !ggufArchitectureOf(model).empty();
    // A GGUF states all its sizes, so no default applies.
    const AttentionFamily* known = isGguf ? nullptr : findAttentionFamily(type);
    const AttentionFamily family = known != nullptr ? *known : AttentionFamily{};
    AttentionShape attention;
    try {
        readHeads(config, family, attention);
        requirePlainAttention(config, isGguf ? hasPlainCacheInGguf(type) : known != nullptr);
        deriveCache(config, family, loaded, attention);
        attention.cache = AttentionShape::Cache::Known;
    } catch (const Underivable& reason) {
        attention.reason = reason.what();
    } catch (const SizeOverflow&) {
        attention.reason = "the sizes in its config do not fit in 64 bits";
    }
    if (generatesNothing(config)) {
        attention.cache = AttentionShape::Cache::None;
        attention.reason = "it reads its whole input at once and generates nothing";
    }
    if (isGguf && asSize(ggufValue(model.container, type + ".attention.sliding_window")) > 0) {
        attention.notes.emplace_back("A GGUF does not say which layers have its sliding window, so all are counted in "
                                     "full; the cache may be smaller.");
    }
    if (attention.attendsToEncoder && attention.encoderTokens == 0) {
        attention.notes.emplace_back("The encoder's input is taken to be as long as the context.");
    }
    return attention;
}

int64_t cacheBytes(const AttentionShape& attention, const CacheShare& share, int64_t context) {
    const int64_t encoderTokens = attention.encoderTokens > 0 ? attention.encoderTokens : context;
    int64_t tokens = attention.attendsToEncoder ? checkedMul(encoderTokens, share.layers) : 0;
    for (int64_t layer = share.firstLayer; layer < share.firstLayer + share.layers; ++layer) {
        const int64_t window = attention.windows.at(static_cast<size_t>(layer));
        tokens = checkedAdd(tokens, window > 0 ? std::min(window, context) : context);
    }
    const int64_t blocks = checkedAdd(attention.keySize, attention.valueSize) / share.type.blockValues;
    const int64_t tokenBytes = checkedMul(checkedMul(blocks, share.type.blockBytes), share.keyValueHeads);
    return checkedMul(checkedMul(tokens, share.batch), tokenBytes);
}

} // namespace ws
