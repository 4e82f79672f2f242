#include "base/error.h"
#include "base/unicode.h"
#include "tokenizer/sentencepiece.h"
#include "tokenizer/sources.h"

namespace ws {
namespace {

void refuseLfsPointer(std::string_view text, const fs::path& path) {
    if (text.starts_with("version https://git-lfs")) {
        failAt(path, "the file is a Git LFS pointer; run `git lfs pull` to fetch it.");
    }
}

/// A line is the token's bytes in base64, a space, and its id.
std::optional<Token> tiktokenLine(std::string_view line) {
    const size_t space = line.find(' ');
    if (space == std::string_view::npos) {
        return std::nullopt;
    }
    std::optional<std::string> bytes = fromBase64(line.substr(0, space));
    const std::optional<int64_t> id = parseSize(line.substr(space + 1));
    if (!bytes || !id) {
        return std::nullopt;
    }
    return Token{*id, std::string(line.substr(0, space)), std::move(*bytes), token_kind::normal};
}

std::vector<Token> readTiktoken(std::string_view text, const fs::path& path) {
    std::vector<Token> tokens;
    for (int64_t number = 1; !text.empty(); ++number) {
        const std::string_view line = takeLine(text);
        if (std::optional<Token> token = tiktokenLine(line)) {
            appendToken(tokens, std::move(*token), path);
        } else if (!line.empty()) {
            failDamaged(path, "line {} is not a token in base64 and its id", number);
        }
    }
    return tokens;
}

} // namespace

std::optional<std::string> fromBase64(std::string_view text) {
    constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string bytes;
    size_t bits = 0;
    unsigned held = 0;
    for (const char character : text.substr(0, text.find_last_not_of('=') + 1)) {
        const size_t digit = alphabet.find(character);
        if (digit == std::string_view::npos) {
            return std::nullopt;
        }
        bits = bits << 6 | digit;
        held += 6;
        if (held >= 8) {
            held -= 8;
            bytes += static_cast<char>(bits >> held & 0xFF);
        }
    }
    return bytes;
}

std::string_view takeLine(std::string_view& text) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
    return line;
}

std::vector<Token> readVocabText(std::string_view bytes, const fs::path& path) {
    refuseLfsPointer(bytes, path);
    const std::string decoded = decodeText(bytes, path);
    std::string_view text = decoded;
    const Spelling wordPiece{.continuation = "##"};
    std::vector<Token> tokens;
    while (!text.empty()) {
        Token token = spelledToken(std::ssize(tokens), takeLine(text), wordPiece);
        // BERT's tokenizer has these by default, so its config need not name them.
        if (isOneOf(token.piece, {"[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]"})) {
            token.kind = token.piece == "[UNK]" ? token_kind::unknown : token_kind::special;
        }
        appendToken(tokens, std::move(token), path);
    }
    return tokens;
}

bool isTiktoken(std::string_view bytes, const fs::path& path) {
    refuseLfsPointer(bytes, path);
    return tiktokenLine(takeLine(bytes)).has_value();
}

std::vector<Token> readTokenizerModel(std::string_view bytes, const fs::path& path) {
    return isTiktoken(bytes, path) ? readTiktoken(bytes, path) : readSentencePiece(bytes, path).tokens;
}

} // namespace ws
