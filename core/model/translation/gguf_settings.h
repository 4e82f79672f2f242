#pragma once

#include "model/translation/decoder.h"

namespace ws {

/// A transformers config, as far as llama.cpp can follow it.
struct GgufSettings {
    Decoder decoder;          ///< Without the sizes that the tensors give
    std::string architecture; ///< llama.cpp's
    Json scaling{};           ///< Of the rotary frequencies, with every setting filled in. Null for none.
    int64_t window = 0;       ///< Of sliding attention, if that is shorter than the context
};

/// Refuses a config with which llama.cpp would compute something else.
GgufSettings readGgufSettings(const Json& config);

std::vector<Property> ggufKeysFor(const GgufSettings& settings);

} // namespace ws
