#pragma once

#include "formats/checkpoint.h"
#include "tokenizer/vocabulary.h"

namespace ws {

/// The file that a model's tokenizer is read from. Empty for a GGUF, and where there is none.
std::optional<SideFile> findTokenizerFile(const Container& container);

enum class TokenizerFormat : uint8_t {
    Stages, ///< tokenizer.json
    VocabJson,
    WordList, ///< vocab.txt
    SentencePiece,
    Tiktoken,
    Tekken,
};

/// By its content, since Meta gives two formats one name and people rename files.
TokenizerFormat formatOfTokenizer(const std::string& bytes, const fs::path& path);

/// In the file's order, followed by those that the configs add to an older format. `format` is not Tekken.
std::vector<Token> readFileTokens(TokenizerFormat format, std::string bytes, const fs::path& path,
                                  const Container& container);

/// Changes whenever any file or key that the tokenizer is read from changes.
Key tokenizerKey(const Container& container);

} // namespace ws
