#pragma once

// Each reader gives tokens in the order of its file. Where two have one id, the later one counts.

#include "tokenizer/pieces.h"

namespace ws {

// In json_sources.cpp:
std::vector<Token> readTokenizerJson(std::string text, const fs::path& path);
std::vector<Token> readVocabJson(std::string text, const fs::path& path);
/// Adds what the files beside an older vocabulary say: which tokens were added, and which are special.
void applyTokenizerConfigs(const Container& container, std::vector<Token>& tokens);

// In plain_sources.cpp:
std::vector<Token> readVocabText(std::string_view text, const fs::path& path);
bool isTiktoken(std::string_view bytes, const fs::path& path);
/// SentencePiece's protobuf or tiktoken's lines, which Meta gives the same name.
std::vector<Token> readTokenizerModel(std::string_view bytes, const fs::path& path);

inline std::string contentsOf(const SideFile& file) {
    return file.text ? *file.text : readTextFile(file.source);
}

} // namespace ws
