#pragma once

// Rotary positions as a GGUF's keys and tables, and back.

#include "model/translation/gguf_keys.h"

namespace ws {

/// Adds what comes nearest to the config's rotation, if the family has one.
void addGgufRope(const Architecture& architecture, GgufSettings& settings);

/// Gives a config, which has its sizes already, the rotation that llama.cpp computes from these settings.
Architecture withGgufRope(const Architecture& architecture, const GgufSettings& settings);

/// Whether `withGgufRope` accounts for a key.
bool isRopeKey(const Family& family, const std::string& key);

/// Llama 3.1's stretching of the rotary frequencies, as a config has it.
Json llama3RopeScaling(double factor);

} // namespace ws
