#pragma once

// A tokenizer in llama.cpp's terms. It has two algorithms for these models: BPE over bytes with a list of merges, and
// SentencePiece's, which joins the neighbours that make the token with the best score.

#include "tokenizer/configs.h"

namespace ws {

struct LlamaVocabulary {
    /// By GGUF's numbers.
    enum class Type : uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

    struct Entry {
        int64_t id;
        std::string piece;
        Type type = Type::Normal;
        float score = 0;
    };

    fs::path source;
    std::vector<Entry> entries{}; ///< Where two have one id, the later one counts
    std::string preTokenizer{};   ///< llama.cpp's name. Empty for SentencePiece's algorithm.
    std::vector<std::string> merges{};
    bool addsSpace = false;
    /// The tokens that are put around every text.
    std::optional<int64_t> first{};
    std::optional<int64_t> last{};
    std::vector<std::string> differences{}; ///< As in `GgufTokenizer`, like `notes`
    std::vector<std::string> notes{};

    bool isByteLevel() const { return !preTokenizer.empty(); }
};

template <typename... Args>
[[noreturn]] void refuseTokenizer(const fs::path& path, fmt::format_string<Args...> reason, Args&&... args) {
    failAt(path, "this tokenizer cannot go into a GGUF, since {}; export a folder, or try llama.cpp's own converter.",
           fmt::format(reason, std::forward<Args>(args)...));
}

/// In llama_pipeline.cpp. Takes tokenizer.json without its vocabulary and merges, and fills in how text is prepared.
void recognisePipeline(const Json& pipeline, LlamaVocabulary& vocabulary);

/// In declared_tokens.cpp. On loading, transformers adds the tokens that only these files have.
void addDeclaredTokens(const TokenizerConfigs& configs, LlamaVocabulary& vocabulary);

/// In llama_vocabulary.cpp.
void noteStrippingTokens(const std::vector<std::string>& pieces, LlamaVocabulary& vocabulary);
LlamaVocabulary llamaVocabularyFromJson(const SideFile& file);
LlamaVocabulary llamaVocabularyFromSentencePiece(const SideFile& file, const Container& container);

} // namespace ws
