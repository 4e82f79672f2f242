#include "tokenizer/pieces.h"

#include "base/error.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/spaces.h"

#include <array>
#include <charconv>

namespace ws {
namespace {

std::optional<char> byteNamedBy(std::string_view piece) {
    uint8_t byte = 0;
    const bool isByte = piece.size() == 6 && piece.starts_with("<0x") && piece.ends_with('>') &&
                        std::from_chars(&piece[3], &piece[5], byte, 16).ptr == &piece[5];
    return isByte ? std::optional(static_cast<char>(byte)) : std::nullopt;
}

/// BERT's "[unused7]" and Gemma's "<unused7>".
bool isPlaceholder(std::string_view piece) {
    constexpr size_t start = std::string_view("[unused").size();
    return ((piece.starts_with("[unused") && piece.ends_with(']')) ||
            (piece.starts_with("<unused") && piece.ends_with('>'))) &&
           parseSize(piece.substr(start, piece.size() - start - 1)).has_value();
}

std::string textOf(std::string_view piece, const Spelling& spelling) {
    if (piece.size() > spelling.continuation.size() && piece.starts_with(spelling.continuation)) {
        piece.remove_prefix(spelling.continuation.size());
    }
    const bool endsWord = !spelling.wordEnd.empty() && piece.ends_with(spelling.wordEnd);
    piece.remove_suffix(endsWord ? spelling.wordEnd.size() : 0);
    return (spelling.isByteLevel ? fromByteLevel(piece) : replaceAll(piece, spaceMark, " ")) + (endsWord ? " " : "");
}

} // namespace

Token spelledToken(int64_t id, std::string_view piece, const Spelling& spelling) {
    if (const std::optional<char> byte = byteNamedBy(piece); byte && spelling.hasByteTokens) {
        return {id, std::string(piece), std::string(1, *byte), token_kind::byte};
    }
    return {id, std::string(piece), textOf(piece, spelling),
            isPlaceholder(piece) ? token_kind::unused : token_kind::normal};
}

Token typedToken(int64_t id, std::string_view piece, int64_t type, const Spelling& spelling) {
    using namespace token_kind;
    constexpr std::array kinds{normal, normal, unknown, special, added, unused, token_kind::byte};
    const std::string_view kind = type >= 0 && type < std::ssize(kinds) ? kinds[static_cast<size_t>(type)] : normal;
    if (const std::optional<char> named = byteNamedBy(piece); named && kind == token_kind::byte) {
        return {id, std::string(piece), std::string(1, *named), kind};
    }
    const bool isSpelled = kind == normal || (kind == added && !spelling.isByteLevel);
    return {id, std::string(piece), isSpelled ? textOf(piece, spelling) : std::string(piece), kind};
}

void appendToken(std::vector<Token>& tokens, Token token, const fs::path& path) {
    if (std::ssize(tokens) == mostTokens) {
        failAt(path, "it passes the limit of {} tokens; check that it is the right file.", formatCount(mostTokens));
    }
    tokens.push_back(std::move(token));
}

} // namespace ws
