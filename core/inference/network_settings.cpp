#include "inference/network.h"
#include "model/translation/config_reading.h"

#include <cmath>
#include <numbers>

namespace ws {
namespace {

bool flagIn(const Json& object, const char* key, bool fallback) {
    requireUsual(object, key, {true, false});
    return setting(object, key) != nullptr ? isTrue(member(object, key)) : fallback;
}

WsActivation activationOf(const Architecture& architecture) {
    requireUsual(architecture.config(), architecture.keyOf("activation").c_str(),
                 {"silu", "swish", "gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_fast", "relu"});
    const Json stated = architecture.value("activation");
    const std::string name = asText(&stated);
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
    const std::optional<Architecture> architecture = Architecture::of(config);
    if (!architecture || !isTrue(&familyOf(type).fact("/engine"))) {
        refuse("its architecture is '{}', and only {} are implemented", type, familiesWith("/engine"));
    }
    network.sizes = readDecoder(*architecture);
    requireSoundSizes(model, network.sizes);
    readQuantization(config, network);
    network.norm = {network.sizes.normEpsilon, architecture->holds("centers_norm")};
    network.activation = activationOf(*architecture);
    if (network.sizes.isRotary()) {
        readRotation(config, network);
    }
    for (int64_t index = 0; index < network.sizes.layers; ++index) {
        NetworkLayer& layer = network.layers.emplace_back();
        layer.rotates = architecture->holds("rotates", index);
        layer.window = architecture->windowOf(index);
        if (!architecture->holds("leaves_scores_unscaled")) {
            layer.attentionScale = 1 / std::sqrt(static_cast<double>(network.sizes.headSize));
        }
        if (architecture->holds("divides_scores_by_layer")) {
            layer.attentionScale /= static_cast<double>(index + 1);
        }
    }
}

} // namespace ws
