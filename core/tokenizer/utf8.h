#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace ws {

/// How SentencePiece writes a space.
inline constexpr std::string_view spaceMark = "▁";

/// The character that starts at `at`. For bytes that are not UTF-8, at least one and none past the end.
inline std::string_view characterAt(std::string_view text, size_t at) {
    const auto lead = static_cast<unsigned char>(text[at]);
    return text.substr(at, lead < 0xC0 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4);
}

/// The character that ends at `end`, which is not 0.
inline std::string_view characterBefore(std::string_view text, size_t end) {
    size_t start = end - 1;
    while (start > 0 && (static_cast<unsigned char>(text[start]) & 0xC0) == 0x80) {
        --start;
    }
    return text.substr(start, end - start);
}

inline char32_t codePointOf(std::string_view character) {
    char32_t point = static_cast<unsigned char>(character[0]);
    point &= character.size() == 1 ? 0xFFU : 0x7FU >> character.size();
    for (const char next : character.substr(1)) {
        point = point << 6 | (static_cast<unsigned char>(next) & 0x3FU);
    }
    return point;
}

inline void appendCodePoint(std::string& text, char32_t point) {
    const unsigned following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>(following == 0 ? point : 0xFF80U >> following | point >> 6 * following);
    for (unsigned left = following; left > 0; --left) {
        text += static_cast<char>(0x80 | (point >> 6 * (left - 1) & 0x3F));
    }
}

inline std::string replaceAll(std::string_view text, std::string_view part, std::string_view replacement) {
    std::string replaced;
    for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part)) {
        replaced.append(text.substr(0, at)).append(replacement);
        text.remove_prefix(at + part.size());
    }
    return replaced.append(text);
}

} // namespace ws
