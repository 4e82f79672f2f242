#include "tokenizer/byte_level.h"

#include "base/unicode.h"

#include <array>
#include <cstdint>

namespace ws {
namespace {

/// A byte that prints is the character of its own number, and the others take those from 256 on, in order.
constexpr auto byteOfCharacter = [] {
    std::array<int, 324> bytes{};
    size_t next = 256;
    for (size_t byte = 0; byte < 256; ++byte) {
        const bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        bytes[byte] = -1;
        bytes[prints ? byte : next++] = static_cast<int>(byte);
    }
    return bytes;
}();

constexpr auto characterOfByte = [] {
    std::array<char32_t, 256> characters{};
    for (char32_t character = 0; character < byteOfCharacter.size(); ++character) {
        if (byteOfCharacter[character] >= 0) {
            characters[static_cast<size_t>(byteOfCharacter[character])] = character;
        }
    }
    return characters;
}();

} // namespace

std::string toByteLevel(std::string_view bytes) {
    std::string piece;
    for (const char byte : bytes) {
        appendCodePoint(piece, characterOfByte[static_cast<uint8_t>(byte)]);
    }
    return piece;
}

std::string fromByteLevel(std::string_view piece) {
    std::string text;
    for (size_t at = 0; at < piece.size();) {
        const std::string_view spelled = characterAt(piece, at);
        at += spelled.size();
        const char32_t character = codePointOf(spelled);
        if (character >= byteOfCharacter.size() || byteOfCharacter[character] < 0) {
            return std::string(piece);
        }
        text += static_cast<char>(byteOfCharacter[character]);
    }
    return text;
}

} // namespace ws
