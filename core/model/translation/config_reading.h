#pragma once

// Reads a decoder's config as transformers would. What is missing or unusable is refused.

#include "architecture/config_values.h"
#include "model/translation/decoder.h"

namespace ws {

/// Without the sizes that the tensors give. Refuses another class, and code of the model's own.
Decoder readDecoder(const Architecture& architecture);

struct RopeSettings {
    Json stated;
    std::string kind; ///< "default", or one of those asked for
    int64_t originalContext;
};

/// Also sets the decoder's base.
RopeSettings readRopeSettings(const Json& config, Decoder& decoder, std::initializer_list<std::string_view> kinds);

/// With every setting filled in, for `llama3Divisor`.
Json llama3ScalingOf(const RopeSettings& rope);
double yarnFactorOf(const RopeSettings& rope, const Decoder& decoder);

} // namespace ws
