#pragma once

// UTF-8 text by characters. ICU does the work.

#include <filesystem>
#include <string>
#include <string_view>

namespace ws {

/// What `codePointOf` gives for bytes that are not UTF-8.
inline constexpr char32_t invalidCodePoint = 0xFFFF'FFFF;

/// The character that starts at `at`. Of bytes that are not UTF-8, it takes at least one.
std::string_view characterAt(std::string_view text, size_t at);
/// The character that ends at `end`, which is not 0.
std::string_view characterBefore(std::string_view text, size_t end);
/// Where the character that includes the byte `at` starts. Past the text's end, it is that end.
size_t startOfCharacter(std::string_view text, size_t at);
size_t characterCount(std::string_view text);
/// Whether the last bytes start a character and do not finish it.
bool endsWithinCharacter(std::string_view bytes);

char32_t codePointOf(std::string_view character);
void appendCodePoint(std::string& text, char32_t point);

bool isWhiteSpace(char32_t point);
/// Control characters, and those that break a line or change the direction of the text around them.
bool controlsLayout(char32_t point);

/// With U+FFFD for whatever is not UTF-8.
std::string validUtf8(std::string_view bytes);

/// The contents of a text file as UTF-8. They are taken for UTF-8 unless a byte-order mark, which is dropped, names
/// another encoding. Fails with the line that cannot be decoded.
std::string decodeText(std::string_view bytes, const std::filesystem::path& path);

} // namespace ws
