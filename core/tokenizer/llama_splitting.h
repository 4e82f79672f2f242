#pragma once

// llama.cpp has its ways of splitting a text into words built in, and a GGUF names one in tokenizer.ggml.pre.

#include <span>
#include <string_view>
#include <vector>

namespace ws {

struct LlamaSplitting {
    std::vector<std::string_view> names;    ///< A new GGUF gets the first
    std::vector<std::string_view> patterns; ///< Applied in turn
    /// A word that is a token is taken whole. These tokenizers also start a text with a token by default.
    bool ignoresMerges = false;
    /// The pattern in the model's tokenizer.json, where llama.cpp only approximates it.
    std::string_view approximated{};
};

std::span<const LlamaSplitting> llamaSplittings();

} // namespace ws
