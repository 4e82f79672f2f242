#include "model/translation/decoder.h"
#include <algorithm>
#include <cmath>
#include <numbers>

namespace ws {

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

double yarnAttentionFactor(double factor) {
    return 1 + 0.1 * std::log(factor);
}

void requireSoundSizes(const Model& model, const Decoder& decoder) {
    constexpr int64_t largestHead = 8192;
    // The others rotate pairs of a head's features.
    const bool headsFit =
        decoder.headSize <= largestHead &&
        (decoder.type == "gpt2" ? decoder.heads * decoder.headSize == decoder.hidden : decoder.headSize % 2 == 0);
    if (std::min({decoder.hidden, decoder.layers, decoder.heads, decoder.keyValueHeads, decoder.headSize,
                  decoder.context}) < 1 ||
        decoder.layers > std::ssize(model.weights) || decoder.heads % decoder.keyValueHeads != 0 || !headsFit ||
        !std::isgreater(decoder.normEpsilon, 0) || !std::isgreater(decoder.ropeBase, 0)) {
        refuse("its sizes are missing or do not fit together");
    }
}

} // namespace ws
