#pragma once

// Each reader gives tokens in the order of its file. Where two have one id, the later one counts.

#include "formats/gguf/reader.h"
#include "formats/side_files.h"
#include "tokenizer/pieces.h"

namespace ws {

// In json_sources.cpp:
std::vector<Token> readTokenizerJson(std::string text, const fs::path& path);
std::vector<Token> readVocabJson(std::string text, const fs::path& path);
/// Adds what the files beside an older vocabulary say: which tokens were added, and which are special.
/// It lists every token that any of them numbers, whereas configs.h lets the config's list replace added_tokens.json.
void applyTokenizerConfigs(const Container& container, std::vector<Token>& tokens);

// In plain_sources.cpp:
/// Empty if the text is not base64.
std::optional<std::string> fromBase64(std::string_view text);
/// Without its line end, of either kind.
std::string_view takeLine(std::string_view& text);
std::vector<Token> readVocabText(std::string_view bytes, const fs::path& path);
bool isTiktoken(std::string_view bytes, const fs::path& path);
/// SentencePiece's protobuf or tiktoken's lines, which Meta gives the same name.
std::vector<Token> readTokenizerModel(std::string_view bytes, const fs::path& path);

// In gguf_source.cpp:
inline constexpr std::string_view ggufTokensKey = "tokenizer.ggml.tokens";
inline bool hasGgufTokens(const Container& container) {
    return ggufValue(container, ggufTokensKey) != nullptr;
}
std::vector<Token> readGgufTokens(const Container& container);

} // namespace ws
