#pragma once

// The algorithms that turn one word into tokens. For SentencePiece a whole text is one word.

#include "base/job.h"
#include "tokenizer/encoding/piece_index.h"

#include <filesystem>

namespace ws {

using WordModel = std::function<void(const Job&, std::string_view word, std::vector<int32_t>& ids)>;

/// The tokens that replace a character which is not in the vocabulary.
struct Fallback {
    /// The tokens "<0x00>" to "<0xFF>", of which any may be `noToken`. Empty if they are not used.
    std::vector<int32_t> bytes{};
    int32_t unknown = noToken;
    bool fusesUnknown = false;     ///< One token stands for a run of such characters
    bool isUnknownMissing = false; ///< The tokenizer names one that it does not have

    void findBytesIn(const PieceIds& ids);
    /// False, with nothing added, unless every byte has a token.
    bool appendBytes(std::string_view character, std::vector<int32_t>& ids) const;
    /// As SentencePiece does. Fails if the tokenizer has neither byte tokens nor an unknown token.
    void append(std::string_view character, std::vector<int32_t>& ids) const;
};

/// BPE by a list of the pairs that may be joined, earliest first.
struct MergeList {
    PieceIds ids{};
    std::vector<std::pair<std::string_view, std::string_view>> merges{};
    bool ignoresMerges = false; ///< A word that is a token is taken whole
    /// Without one, such a character is left out.
    Fallback fallback{};
    /// Nothing is joined across a character that is left out.
    bool followsLlamaCpp = false;
};

/// In bpe.cpp. `merges` are read before it returns.
WordModel bpeByMerges(MergeList list, const std::filesystem::path& source);

struct ScoredPieces {
    PieceIds ids{};
    std::vector<float> scores{}; ///< By id
    Fallback fallback{};
};

/// In bpe.cpp. Joins the neighbours that make the token with the best score, as SentencePiece and tiktoken do.
WordModel bpeByScores(ScoredPieces pieces, bool takesWholeWords = false);

/// In unigram.cpp. Chooses the tokens whose scores have the best sum.
WordModel unigram(ScoredPieces pieces, float unknownScore);
/// As the tokenizers library does it: in double precision, and fusing unknown tokens only within a word.
WordModel unigramByWord(const PieceIds& ids, std::vector<double> scores, Fallback fallback);

inline constexpr size_t usualWordCharacters = 100;

/// In word_piece.cpp. Takes the longest token that fits, again and again. A word that is too long, or that has a part
/// with no token, is `unknown` as a whole.
WordModel wordPiece(const PieceIds& ids, std::string_view continuation, int32_t unknown, size_t mostCharacters);

} // namespace ws
