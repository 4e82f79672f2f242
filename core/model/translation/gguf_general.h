#pragma once

// A GGUF's general.* keys, which give its name, its licence and its default sampling.

#include "formats/checkpoint.h"

namespace ws {

/// Sets the name, the licence and the like from the model's card, config and folder, and general.sampling.* from its
/// generation_config.json. `stripsAsPhi3` is the tokenizer's, since llama.cpp takes that from the name.
void setGeneralKeys(Container& container, const Json& generationConfig, bool stripsAsPhi3);

/// The settings of generation_config.json that a GGUF's general.sampling.* keys stand for.
Json samplingConfigOf(const Container& gguf);

/// The keys that describe the model, such as its licence, for which a transformers folder has no place.
std::vector<std::string> descriptiveKeysOf(const Container& gguf);

} // namespace ws
