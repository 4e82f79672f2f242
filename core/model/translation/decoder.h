#pragma once

// What every direction has in common: a decoder's hyperparameters.

#include "architecture/rope.h"
#include "model/translation/translation.h"

namespace ws {

struct Decoder {
    std::string type; ///< transformers' `model_type`
    int64_t hidden = 0;
    int64_t layers = 0;
    int64_t heads = 0;
    int64_t keyValueHeads = 0;
    int64_t headSize = 0;
    int64_t context = 0;
    double normEpsilon = 0;
    double ropeBase = 10'000;
    Json settings = Json::object(); ///< Further keys of the config
    int64_t vocabulary = 0;
    int64_t mlp = 0;

    /// The sizes, by their names in a description.
    std::vector<std::pair<std::string, Json>> axes() const;
    /// Whether its layers rotate queries and keys. The others learn their positions.
    bool isRotary() const;
};

Decoder describeMeta(const Model& model, Translation& translation);
Decoder describeGguf(Job& job, const Model& model, Translation& translation);

/// Llama 3.1's stretching of the rotary frequencies, as a config has it.
Json llama3RopeScaling(double factor);

/// What that scaling divides the frequency of one of a head's pairs by.
double llama3Divisor(const Json& scaling, double ropeBase, int64_t pair, int64_t pairs);

/// Under the prefix of a GGUF's architecture.
const char* normEpsilonKeyOf(const Family& family);

void requireSoundSizes(const Model& model, const Decoder& decoder);

} // namespace ws
