#pragma once

// llama.cpp has its ways of splitting a text into words built in, and a GGUF names one in tokenizer.ggml.pre.

#include <span>
#include <string_view>
#include <vector>

namespace ws {

struct LlamaSplitting {
    std::vector<std::string_view> names;    ///< A new GGUF gets its family's, or else the first
    std::vector<std::string_view> patterns; ///< Applied in turn
    /// A word that is a token is taken whole. These tokenizers also start a text with a token by default.
    bool ignoresMerges = false;
    /// Where llama.cpp only approximates the patterns in the model's tokenizer.json: those, and the texts that differ.
    std::vector<std::string_view> approximated{};
    std::string_view differingTexts{};
};

std::span<const LlamaSplitting> llamaSplittings();

/// In a model whose name has "phi-3", llama.cpp lets all other special tokens take the spaces after them.
inline bool stripsInPhi3(std::string_view piece) {
    return piece != "<unk>" && piece != "<s>" && piece != "<|endoftext|>";
}

} // namespace ws
