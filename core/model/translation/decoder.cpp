#include "model/translation/decoder.h"
#include <algorithm>
#include <cmath>
#include <numbers>

namespace ws {

std::vector<std::pair<std::string, Json>> Decoder::axes() const {
    return {{"vocabulary", vocabulary}, {"hidden", hidden},  {"mlp", mlp},
            {"layers", layers},         {"heads", heads},    {"kv_heads", keyValueHeads},
            {"head_size", headSize},    {"context", context}};
}

bool Decoder::isRotary() const {
    return familyOf(type).fact("/settings").contains("rope_base");
}

Json llama3RopeScaling(double factor) {
    return {{"rope_type", "llama3"},
            {"factor", factor},
            {"low_freq_factor", 1.0},
            {"high_freq_factor", 4.0},
            {"original_max_position_embeddings", 8192}};
}

double llama3Divisor(const Json& scaling, double ropeBase, int64_t pair, int64_t pairs) {
    const auto setting = [&](const char* key) { return scaling.at(key).get<double>(); };
    const double wavelength =
        2 * std::numbers::pi * std::pow(ropeBase, static_cast<double>(pair) / static_cast<double>(pairs));
    const double kept =
        std::clamp((setting("original_max_position_embeddings") / wavelength - setting("low_freq_factor")) /
                       (setting("high_freq_factor") - setting("low_freq_factor")),
                   0.0, 1.0);
    return 1 / ((1 - kept) / setting("factor") + kept);
}

const char* normEpsilonKeyOf(const Family& family) {
    return isTrue(&family.fact("/settings/centers_norm")) ? "attention.layer_norm_epsilon"
                                                          : "attention.layer_norm_rms_epsilon";
}

void requireSoundSizes(const Model& model, const Decoder& decoder) {
    constexpr int64_t largestHead = 8192;
    const bool headsFit =
        decoder.headSize <= largestHead &&
        (decoder.isRotary() ? decoder.headSize % 2 == 0 : decoder.heads * decoder.headSize == decoder.hidden);
    if (std::min({decoder.hidden, decoder.layers, decoder.heads, decoder.keyValueHeads, decoder.headSize,
                  decoder.context}) < 1 ||
        decoder.layers > std::ssize(model.weights) || decoder.heads % decoder.keyValueHeads != 0 || !headsFit ||
        !std::isgreater(decoder.normEpsilon, 0) || !std::isgreater(decoder.ropeBase, 0)) {
        refuse("its sizes are missing or do not fit together");
    }
}

} // namespace ws
