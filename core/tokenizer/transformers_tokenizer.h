#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// A GGUF's tokenizer, or Meta's tokenizer.model, as the files that transformers loads.
struct TransformersTokenizer {
    std::string tokenizerJson;
    Json config;                    ///< tokenizer_config.json, without a chat template
    std::vector<int32_t> endTokens; ///< The tokens that stop a generation
    std::string_view splitting{};   ///< llama.cpp's usual name for how a byte-level GGUF splits text

    size_t heapBytes() const { return tokenizerJson.size(); }
};

/// Null if the model has no tokenizer, or has a tokenizer.json already. Fails unless the result gives the source's ids.
/// It is kept in the job's cache.
std::shared_ptr<const TransformersTokenizer> transformersTokenizerOf(Job& job, const Container& container);

} // namespace ws
