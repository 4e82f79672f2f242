#pragma once

// From transformers' names, layout and config to llama.cpp's. Whatever is not known to carry over is refused.

#include "model/model.h"

namespace ws {

/// Gives an unpacked model with a config GGUF's names, layout and keys, in place of its side files. Towers are
/// dropped. Returns what the GGUF loses, and adds to `notes` where llama.cpp always differs from transformers.
std::vector<std::string> translateToGguf(Job& job, Model& model, const Model& opened, std::vector<std::string>& notes);

} // namespace ws
