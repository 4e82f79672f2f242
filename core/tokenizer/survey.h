#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// The kind and size of the tokenizer that `openTokenizer` would take, even if it cannot be run.
struct TokenizerSurvey {
    enum class Kind : uint8_t { ByteLevel, SentencePiece, WordPiece, Other };

    Kind kind = Kind::Other;
    std::string description;  ///< "a WordPiece tokenizer (vocab.txt)"
    int64_t size = 0;         ///< One more than its highest id
    int64_t ordinarySize = 0; ///< The same, without special tokens
};

/// Null if there is no tokenizer. Fails if it is damaged. The result is kept in the job's cache.
std::shared_ptr<const TokenizerSurvey> surveyTokenizer(Job& job, const Container& container);

} // namespace ws
