#pragma once

#include "tokenizer/pieces.h"

namespace ws {

/// SentencePiece's tokenizer.model. The defaults are those of its format.
struct SentencePieceModel {
    enum class Algorithm : uint8_t { Unigram, Bpe, Other };

    std::vector<Token> tokens;
    std::vector<float> scores; ///< One for each token
    Algorithm algorithm = Algorithm::Unigram;
    std::string firstPiece = "<s>"; ///< Those that start and end a text
    std::string lastPiece = "</s>";
    bool fallsBackOnBytes = false;
    bool hasSettings = false;   ///< They follow the tokens, so a file that was cut between two tokens has none
    bool addsSpace = true;      ///< Before the text
    bool squeezesSpaces = true; ///< A run of them counts as one
    bool marksSpaces = true;    ///< With "▁"
    bool endsWordsWithSpace = false;
    std::string characterMap{}; ///< Compiled rules for normalizing

    /// In any other way than marking each space.
    bool rewritesText() const { return !characterMap.empty() || !marksSpaces || endsWordsWithSpace; }
};

SentencePieceModel readSentencePiece(std::string_view bytes, const fs::path& path);

} // namespace ws
