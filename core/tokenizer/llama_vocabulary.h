#pragma once

// A tokenizer in llama.cpp's terms.

#include "tokenizer/configs.h"
#include "tokenizer/llama_splitting.h"
#include "tokenizer/spaces.h"

namespace ws {

struct LlamaVocabulary {
    /// By GGUF's numbers.
    enum class Type : uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

    enum class Kind : uint8_t {
        ByteLevel, ///< BPE over bytes, by a list of merges
        Scores,    ///< SentencePiece's BPE, which joins the neighbours that make the token with the best score
        Merges,    ///< BPE over characters, with SentencePiece's spaces and byte tokens, by a list of merges
        WordPiece,
    };

    struct Entry {
        int64_t id;
        std::string piece;
        Type type = Type::Normal;
        float score = 0;
        bool stripsRight = false;      ///< An added token that takes the spaces after it
        bool matchesOtherwise = false; ///< Any other option makes it match more or less than its text
    };

    fs::path source;
    std::vector<Entry> entries{}; ///< Where two have one id, the later one counts
    Kind kind = Kind::Scores;
    const LlamaSplitting* splitting = nullptr; ///< Of the byte-level kind
    bool ignoresMerges = false;                ///< In the source
    bool separatesNumbers = false;             ///< The source does, after it has spelled the bytes
    std::vector<std::string> merges{};
    bool addsSpace = false;
    /// The tokens that are put around every text.
    std::optional<int64_t> first{};
    std::optional<int64_t> last{};
    std::optional<int64_t> unknown{};       ///< Where the file itself names one
    std::vector<std::string> differences{}; ///< As in `GgufTokenizer`, like `notes`
    std::vector<std::string> notes{};

    bool marksSpaces() const { return kind == Kind::Scores || kind == Kind::Merges; }
    /// tokenizers marks spaces after it has looked for added tokens, so only merges make such a token of them.
    /// llama.cpp would print an added one with its marks.
    bool isRunOfMarks(std::string_view piece) const {
        return marksSpaces() && replaceAll(piece, spaceMark, "").empty();
    }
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

/// In llama_vocabulary.cpp. `prefersMerges` decides where both scores and merges can express the tokenizer.
LlamaVocabulary llamaVocabularyFromJson(const Job& job, const SideFile& file, bool prefersMerges);
LlamaVocabulary llamaVocabularyFromSentencePiece(const SideFile& file, const Container& container);
LlamaVocabulary llamaVocabularyFromWordList(const SideFile& file);
/// The type of an added token.
LlamaVocabulary::Type addedTokenType(std::string_view piece, bool isSpecial);

/// In llama_merges.cpp. Fills in the merges or the scores, and refuses what neither can express.
void applyMerges(const Job& job, const std::vector<std::pair<std::string_view, std::string_view>>& merges,
                 bool prefersMerges, LlamaVocabulary& vocabulary);

} // namespace ws
