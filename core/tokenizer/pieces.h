#pragma once

// How tokenizers spell text in their pieces.

#include "tokenizer/vocabulary.h"

namespace ws {

namespace token_kind {
inline constexpr std::string_view normal = "normal";
inline constexpr std::string_view special = "special";
inline constexpr std::string_view added = "added";
inline constexpr std::string_view byte = "byte";
inline constexpr std::string_view unknown = "unknown";
inline constexpr std::string_view unused = "unused";
} // namespace token_kind

struct Spelling {
    bool isByteLevel = false;   ///< Each character stands for a byte. Otherwise "▁" stands for a space.
    bool hasByteTokens = false; ///< "<0x0A>" is one byte
    std::string continuation{}; ///< Starts a piece within a word, as "##" does
    std::string wordEnd{};      ///< Such as "</w>"
};

/// A token of the tokenizer's model, whose kind follows from its piece.
Token spelledToken(int64_t id, std::string_view piece, const Spelling& spelling);

/// A token whose kind is given by SentencePiece's numbers, which GGUF has taken over.
Token typedToken(int64_t id, std::string_view piece, int64_t type, const Spelling& spelling);

/// A limit well above the size of any real vocabulary.
inline constexpr int64_t mostTokens = 4'000'000;

/// Fails once a file has more than `mostTokens`.
void appendToken(std::vector<Token>& tokens, Token token, const fs::path& path);

} // namespace ws
