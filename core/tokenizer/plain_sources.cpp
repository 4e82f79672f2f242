#include "base/error.h"
#include "tokenizer/sources.h"

namespace ws {
namespace {

std::string_view takeLine(std::string_view& text) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
    return line;
}

void refuseLfsPointer(std::string_view text, const fs::path& path) {
    if (text.starts_with("version https://git-lfs")) {
        failAt(path, "the file is a Git LFS pointer; run `git lfs pull` to fetch it.");
    }
}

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

/// The fields of one protobuf message, in order.
class Fields {
public:
    struct Field {
        uint64_t number = 0;
        uint64_t integer = 0;
        std::string_view bytes{};
    };

    Fields(std::string_view bytes, const fs::path& path) : rest_(bytes), path_(path) {}

    bool atEnd() const { return rest_.empty(); }

    Field next() {
        const uint64_t tag = varint();
        switch (tag & 7) {
        case 0:
            return {tag >> 3, varint()};
        case 1:
            return {tag >> 3, 0, take(8)};
        case 2:
            return {tag >> 3, 0, take(varint())};
        case 5:
            return {tag >> 3, 0, take(4)};
        default:
            failMalformed();
        }
    }

private:
    [[noreturn]] void failMalformed() const {
        failDamaged(path_, "it is neither a whole SentencePiece model nor a tiktoken list");
    }

    std::string_view take(uint64_t count) {
        if (count > rest_.size()) {
            failMalformed();
        }
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(count);
        return taken;
    }

    uint64_t varint() {
        uint64_t value = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const auto byte = static_cast<uint8_t>(take(1)[0]);
            value |= uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80) {
                return value;
            }
        }
        failMalformed();
    }

    std::string_view rest_;
    const fs::path& path_;
};

std::vector<Token> readSentencePiece(std::string_view bytes, const fs::path& path) {
    constexpr uint64_t piecesField = 1;
    constexpr uint64_t textField = 1;
    constexpr uint64_t typeField = 3;
    std::vector<Token> tokens;
    for (Fields model(bytes, path); !model.atEnd();) {
        const Fields::Field entry = model.next();
        if (entry.number != piecesField) {
            continue;
        }
        std::string_view piece;
        int64_t type = 1;
        for (Fields fields(entry.bytes, path); !fields.atEnd();) {
            const Fields::Field field = fields.next();
            piece = field.number == textField ? field.bytes : piece;
            type = field.number == typeField ? static_cast<int64_t>(field.integer) : type;
        }
        appendToken(tokens, typedToken(std::ssize(tokens), piece, type, {}), path);
    }
    return tokens;
}

} // namespace

std::vector<Token> readVocabText(std::string_view text, const fs::path& path) {
    refuseLfsPointer(text, path);
    text.remove_prefix(text.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
    if (!isValidUtf8(text)) {
        failAt(path, "the file is not UTF-8 text; save it as UTF-8, or fetch it again.");
    }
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

std::vector<Token> readTokenizerModel(std::string_view bytes, const fs::path& path) {
    refuseLfsPointer(bytes, path);
    std::string_view start = bytes;
    return tiktokenLine(takeLine(start)) ? readTiktoken(bytes, path) : readSentencePiece(bytes, path);
}

} // namespace ws
