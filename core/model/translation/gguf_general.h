#pragma once

// A GGUF's general.* keys, which give its name and its default sampling.

#include "formats/checkpoint.h"

namespace ws {

/// Sets general.name from the model's folder, and general.sampling.* from its generation_config.json.
void setGeneralKeys(Container& container, const Json& generationConfig);

/// The settings of generation_config.json that a GGUF's general.sampling.* keys stand for.
Json samplingConfigOf(const Container& gguf);

/// The keys that describe the model, such as its licence, for which a transformers folder has no place.
std::vector<std::string> descriptiveKeysOf(const Container& gguf);

} // namespace ws
