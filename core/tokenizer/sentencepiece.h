#pragma once

#include "tokenizer/pieces.h"

namespace ws {

/// SentencePiece's tokenizer.model. The defaults are those of its format.
struct SentencePieceModel {
    std::vector<Token> tokens;
    std::vector<float> scores; ///< One for each token
    bool isBpe = false;
    bool addsSpace = true;      ///< Before the text
    bool squeezesSpaces = true; ///< A run of them counts as one
    bool rewritesText = false;  ///< In any other way than marking each space with "▁"
};

SentencePieceModel readSentencePiece(std::string_view bytes, const fs::path& path);

} // namespace ws
