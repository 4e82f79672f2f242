#include "inference/network.h"
#include "model/translation/config_reading.h"

#include <cmath>
#include <numbers>

namespace ws {
namespace {

using Sliding = DecoderVariant::Sliding;

bool flagIn(const Json& object, const char* key, bool fallback) {
    requireUsual(object, key, {true, false});
    return setting(object, key) != nullptr ? isTrue(member(object, key)) : fallback;
}

WsActivation activationIn(const Json& config, const char* key, const char* fallback) {
    requireUsual(config, key, {"silu", "swish", "gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_fast", "relu"});
    const std::string name = setting(config, key) != nullptr ? asText(member(config, key)) : fallback;
    return name == "gelu" ? WsGelu : name.starts_with("gelu") ? WsGeluTanh : name == "relu" ? WsRelu : WsSilu;
}

/// YaRN leaves the pairs that turn often within the original context, slows those that do not, and blends between.
double yarnDivisor(const RopeSettings& rope, const Decoder& decoder, int64_t pair) {
    const auto size = static_cast<double>(decoder.headSize);
    const auto pairTurning = [&](double turns) {
        return size * std::log(static_cast<double>(rope.originalContext) / (turns * 2 * std::numbers::pi)) /
               (2 * std::log(decoder.ropeBase));
    };
    double first = pairTurning(numberIn(rope.stated, "beta_fast", 32));
    double last = pairTurning(numberIn(rope.stated, "beta_slow", 1));
    if (flagIn(rope.stated, "truncate", true)) {
        first = std::floor(first);
        last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, size - 1);
    const double slowed =
        std::clamp((static_cast<double>(pair) - first) / (last == first ? 1e-3 : last - first), 0.0, 1.0);
    return 1 / (1 - slowed + slowed / yarnFactorOf(rope, decoder));
}

void readRotation(const Json& config, Network& network) {
    Decoder& decoder = network.sizes;
    const RopeSettings rope = readRopeSettings(config, decoder, {"linear", "yarn", "llama3", "dynamic"});
    const int64_t pairs = decoder.headSize / 2;
    for (int64_t pair = 0; pair < pairs; ++pair) {
        const double divisor = rope.kind == "linear" ? numberIn(rope.stated, "factor")
                               : rope.kind == "yarn" ? yarnDivisor(rope, decoder, pair)
                               : rope.kind == "llama3"
                                   ? llama3Divisor(llama3ScalingOf(rope), decoder.ropeBase, pair, pairs)
                                   : 1;
        const double frequency = std::pow(decoder.ropeBase, -static_cast<double>(pair) / static_cast<double>(pairs));
        network.frequencies.push_back(static_cast<float>(frequency / divisor));
    }
    if (rope.kind == "yarn") {
        network.rotationScale =
            numberIn(rope.stated, "attention_factor", yarnAttentionFactor(yarnFactorOf(rope, decoder)));
    }
    // Dynamic scaling begins only beyond the context.
    network.runsBeyondContext = rope.kind != "dynamic";
}

/// Null if the config has no such list.
const Json* entryFor(const Json& config, const char* key, size_t layer) {
    const Json* list = setting(config, key);
    if (list != nullptr && (!list->is_array() || list->size() <= layer)) {
        refuse("its config's {} does not cover every layer", key);
    }
    return list != nullptr ? &(*list)[layer] : nullptr;
}

bool rotatesIn(const Json& config, size_t layer) {
    // Despite the name, 1 marks a layer that does rotate.
    const Json* stated = entryFor(config, "no_rope_layers", layer);
    return stated != nullptr ? isTrue(stated) || asNumber(stated).value_or(0) != 0
                             : static_cast<int64_t>(layer + 1) % sizeIn(config, "no_rope_layer_interval", 4) != 0;
}

int64_t windowIn(const Json& config, Sliding sliding, size_t layer, bool rotates) {
    if (sliding == Sliding::Never) {
        return 0;
    }
    const bool isSwitchedOn = sliding == Sliding::All || flagIn(config, "use_sliding_window", false);
    const bool hasSize =
        config.contains("sliding_window") ? !config["sliding_window"].is_null() : sliding != Sliding::Unrotated;
    const int64_t window = isSwitchedOn && hasSize ? sizeIn(config, "sliding_window", 4096) : 0;
    if (const Json* kind = entryFor(config, "layer_types", layer)) {
        const std::string name = asText(kind);
        if (name != "full_attention" && (name != "sliding_attention" || window == 0)) {
            refuse("its config's layer_types has {}{}", kind->dump(),
                   name == "sliding_attention" ? " without a sliding window" : ", which is not implemented");
        }
        return name == "full_attention" ? 0 : window;
    }
    const bool slides = sliding == Sliding::Later
                            ? static_cast<int64_t>(layer) >= asSize(member(config, "max_window_layers")).value_or(28)
                            : sliding == Sliding::All || !rotates;
    return slides ? window : 0;
}

/// Whether a scheme of compressed-tensors rounds activations. Eight bits change little, and fewer much.
bool roundsActivations(const Json& groups) {
    bool rounds = false;
    for (const Json& group : groups) {
        for (const char* key : {"input_activations", "output_activations"}) {
            if (const Json* scheme = setting(group, key)) {
                if (asSize(member(*scheme, "num_bits")).value_or(8) < 8) {
                    refuse("its quantization rounds {} to fewer than 8 bits, which is not implemented", key);
                }
                rounds = true;
            }
        }
    }
    return rounds;
}

/// The engine knows only the weights' rounding.
void readQuantization(const Json& config, Network& network) {
    const Json* quantization = setting(config, "quantization_config");
    if (quantization == nullptr) {
        return;
    }
    for (const char* key : {"transform_config", "kv_cache_scheme"}) {
        if (const Json* stated = setting(*quantization, key); stated != nullptr && !stated->empty()) {
            refuse("its quantization has a {}, which is not implemented", key);
        }
    }
    const Json* groups = setting(*quantization, "config_groups");
    network.runtimeRoundsActivations = (groups != nullptr && roundsActivations(*groups)) ||
                                       isTrue(member(*quantization, "load_in_8bit")) ||
                                       asText(member(*quantization, "quant_method")).ends_with("fp8");
}

} // namespace

void readNetworkSettings(const Model& model, const Json& config, Network& network) {
    const std::string type = asText(member(config, "model_type"));
    const Architecture* architecture = findArchitecture(type);
    if (architecture == nullptr || architecture->decoder.family == DecoderVariant::Family::None) {
        refuse("its architecture is '{}', and only Llama, Mistral, Qwen2, Qwen3, SmolLM and GPT-2 are implemented",
               type);
    }
    const DecoderVariant& variant = architecture->decoder;
    const bool isGpt2 = variant.family == DecoderVariant::Family::Gpt2;
    network.sizes = readDecoder(config, *architecture);
    requireSoundSizes(model, network.sizes);
    readQuantization(config, network);
    network.norm = {network.sizes.normEpsilon, isGpt2};
    network.activation =
        isGpt2 ? activationIn(config, "activation_function", "gelu_new") : activationIn(config, "hidden_act", "silu");
    if (!isGpt2) {
        readRotation(config, network);
    }
    network.layers.resize(static_cast<size_t>(network.sizes.layers));
    for (size_t index = 0; index < network.layers.size(); ++index) {
        NetworkLayer& layer = network.layers[index];
        layer.rotates = !isGpt2 && (!variant.skipsRotation || rotatesIn(config, index));
        layer.window = windowIn(config, variant.sliding, index, layer.rotates);
        if (!isGpt2 || flagIn(config, "scale_attn_weights", true)) {
            layer.attentionScale = 1 / std::sqrt(static_cast<double>(network.sizes.headSize));
        }
        if (isGpt2 && flagIn(config, "scale_attn_by_inverse_layer_idx", false)) {
            layer.attentionScale /= static_cast<double>(index + 1);
        }
    }
}

} // namespace ws
