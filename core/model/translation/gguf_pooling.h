#pragma once

// How an embedding model makes one vector of its tokens' states: sentence-transformers' modules, and a GGUF's key.

#include "model/model.h"

namespace ws {

/// The names of the modes in the config of a Pooling module, in the order in which their outputs are joined.
std::vector<std::string> poolingModesOf(const Json& config);

/// llama.cpp's `pooling_type` for a folder. Refuses modules and settings that it has no place for.
int64_t ggufPoolingTypeOf(const Model& model);

/// The config of the Pooling module that a GGUF's key stands for. Empty if it has none.
Json poolingConfigOfGguf(const Container& container);

/// Gives a model that was a GGUF the files by which sentence-transformers pools as llama.cpp does.
void addSentenceModules(Model& model, int64_t width);

} // namespace ws
