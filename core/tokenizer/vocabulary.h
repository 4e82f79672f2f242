#pragma once

#include "formats/checkpoint.h"

namespace ws {

struct Token {
    int64_t id;
    std::string piece; ///< As stored
    /// As it reads: byte-level "Ġthe" and SentencePiece's "▁the" both give " the". It may be invalid UTF-8.
    std::string text;
    std::string_view kind; ///< "normal", "special", "added", "byte", "unknown" or "unused"
};

struct Vocabulary {
    std::string source;        ///< The file's name, or "GGUF"
    std::vector<Token> tokens; ///< Ascending by id
};

/// Goes by the names of the files and keys, and reads no contents.
bool hasVocabulary(const Container& container);

Vocabulary readVocabulary(Job& job, const Container& container);

/// The positions of the tokens whose piece or text holds the query, ignoring ASCII case, or whose id it is.
/// Exact matches come first, and an empty query gives all.
std::vector<size_t> searchVocabulary(const Vocabulary& vocabulary, std::string_view query);

} // namespace ws
