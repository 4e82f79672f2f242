#pragma once

#include "base/error.h"
#include "tokenizer/configs.h"
#include "tokenizer/encoding/added_tokens.h"
#include "tokenizer/encoding/character_steps.h"
#include "tokenizer/encoding/word_model.h"
#include "tokenizer/llama_splitting.h"
#include "tokenizer/pieces.h"
#include "tokenizer/tokenizer.h"

namespace ws {

using Normalizer = std::function<std::string(std::string_view)>;

/// Every kind of tokenizer is a choice of these stages, which a text passes in this order.
struct Pipeline final : Tokenizer {
    explicit Pipeline(fs::path path) : source(std::move(path)) {}

    fs::path source;
    std::string name;

    AddedTokens added;
    bool matchesLongestFirst = false;
    std::vector<Normalizer> normalizers;
    AddedTokens addedOnceNormal;
    std::vector<Splitter> splitters;
    WordModel model;
    bool wordsAreIndependent = true; ///< False if a word's tokens may depend on the token before it
    std::vector<TokenId> before;
    std::vector<TokenId> after;

    std::vector<std::string> texts; ///< By id
    std::vector<TokenId> ends;

    /// Fails for an id that no tokenizer has.
    TokenId checkedId(int64_t id) const;
    /// Returns the checked id.
    TokenId setText(int64_t id, std::string text);
    /// Ignores `noToken`, and an id that is listed already.
    void addEnd(TokenId id);
    std::string normalize(std::string_view text) const;

    std::string description() const override { return name; }
    int64_t size() const override { return std::ssize(texts); }
    std::vector<TokenId> encode(const Job& job, std::string_view text) const override;
    std::string textOf(TokenId id) const override;
    std::vector<TokenId> endTokens() const override { return ends; }

    /// An estimate, for the cache: each token is in `texts`, and in the model's tables of pieces and merges.
    size_t heapBytes() const { return texts.size() * 200; }
};

template <typename... Args>
[[noreturn]] void refuseToEncode(const fs::path& path, fmt::format_string<Args...> reason, Args&&... args) {
    failAt(path, "Weightscope cannot encode text with this tokenizer, since {}.",
           fmt::format(reason, std::forward<Args>(args)...));
}

/// For the files that have no added tokens of their own. Makes the pipeline find the tokens that the configs number or
/// name, and adds the new ones to `ids`.
void addConfiguredTokens(const TokenizerConfigs& configs, PieceIds& ids, Pipeline& pipeline,
                         bool normalizesAdded = false);

/// The config's `tokenizer_class`, or else the model's, without "Tokenizer" or "TokenizerFast". May be empty.
std::string tokenizerClassOf(const Container& container, const TokenizerConfigs& configs);

/// The class that transformers takes for the model's family where no config names one. May be empty.
std::string usualTokenizerClass(const Container& container);

/// The first of those two that is not empty.
std::string usedTokenizerClass(const Container& container, const TokenizerConfigs& configs);

/// For a file that leaves the splitting of text to its class, whose name may be empty.
[[noreturn]] void refuseUnknownSplitting(const fs::path& path, const std::string& className);

/// In word_piece.cpp. These classes normalize as their config says, whatever tokenizer.json does.
bool isBertClass(std::string_view name);
BertNormalizer configuredBertNormalizer(const TokenizerConfigs& configs);

// One for each kind, in the file of its name.
Pipeline jsonPipeline(std::string text, const fs::path& path, const Container& container);
Pipeline mergesPipeline(std::string vocabulary, const fs::path& path, const Container& container);
Pipeline sentencePiecePipeline(std::string_view bytes, const fs::path& path, const Container& container);
Pipeline tiktokenPipeline(std::string_view text, const fs::path& path, const Container& container);
Pipeline wordListPipeline(std::string_view bytes, const fs::path& path, const Container& container);
Pipeline ggufPipeline(const Container& container);

/// In gguf_pipeline.cpp. How a byte-level GGUF splits text. Fails if that is not known.
const LlamaSplitting& ggufSplitting(const Container& container);
/// In gguf_pipeline.cpp. A merge that is listed twice keeps its first rank, as in llama.cpp.
std::vector<std::pair<std::string, std::string>> ggufMerges(const Container& container);
/// In gguf_word_piece.cpp. Gives `pipeline` the stages of llama.cpp's WordPiece.
void setGgufWordPieceStages(const PieceIds& ids, TokenId unknown, Pipeline& pipeline);

} // namespace ws
