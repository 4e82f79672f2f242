#pragma once

// A config as a GGUF's keys, and back, by the table in the family's description.

#include "architecture/architecture.h"
#include "formats/checkpoint.h"

namespace ws {

/// All that a GGUF says about what its model computes.
struct GgufSettings {
    std::map<std::string, Json> keys;                     ///< Without the prefix of the architecture
    std::map<std::string, int64_t> rows;                  ///< Of each tensor, by its name
    std::map<std::string, std::vector<float>> ropeTables; ///< By the tensor's name
};

/// The keys and RoPE tables that come nearest to a config. Whether llama.cpp follows it is for `fitToLlamaCpp` to say.
GgufSettings ggufSettingsFor(const Architecture& architecture, const Json& wholeConfig);

/// The config of what llama.cpp computes from these settings. Refuses a key that is not known.
Architecture architectureFromGguf(const Family& family, const GgufSettings& settings);

std::vector<Property> ggufPropertiesOf(const Family& family, const GgufSettings& settings);

/// llama.cpp's name for a family.
std::string llamaNameOf(const Family& family);

/// As far as a GGUF can tell them apart: numbers as float32, and null, false and zero alike.
bool isSameSetting(const Json& first, const Json& second);

} // namespace ws
