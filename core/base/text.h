#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ws {

inline constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF";

/// "352.8 MB", in powers of 1000 as model hubs count.
std::string formatBytes(int64_t bytes);
/// "81,912,576"
std::string formatCount(int64_t count);
/// "81.9 M"
std::string formatShortCount(int64_t count);
/// "12.5%", and never 0% or 100% for what is only nearly so.
std::string formatPercent(int64_t part, int64_t whole);
/// "1 tensor", "2 tensors"
std::string countOf(int64_t count, std::string_view noun);
/// "a, b, c and 4 more"
std::string listSome(const std::vector<std::string>& names);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Escapes control characters and bytes that are not UTF-8, so that text from a file cannot control a terminal.
std::string printable(std::string_view text);
bool isValidUtf8(std::string_view text);
/// The text itself if it is UTF-8, and else with the odd bytes escaped. JSON and safetensors hold only UTF-8.
std::string asUtf8(std::string_view text);
/// One quoted cell of a CSV file, which a spreadsheet will not take for a formula.
std::string csvCell(std::string_view text);

std::string lowerCase(std::string_view text);
bool contains(std::string_view text, std::string_view part);
bool isOneOf(std::string_view text, std::initializer_list<std::string_view> choices);
/// "c" for "a.b.c".
std::string_view lastPart(std::string_view name);
/// Empty unless all of the text is the digits of a number that fits.
std::optional<int64_t> parseSize(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);

/// Shell-style pattern, in which `*` also matches dots.
bool matchesGlob(const std::string& glob, const std::string& text);

/// Orders "layers.2" before "layers.10".
bool naturalLess(std::string_view a, std::string_view b);

} // namespace ws
