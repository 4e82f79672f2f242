#include "base/text.h"

#include "base/unicode.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace ws {
namespace {

using Units = std::array<std::string_view, 5>;

std::string withUnit(int64_t amount, const Units& units) {
    auto scaled = static_cast<double>(amount);
    size_t unit = 0;
    for (; scaled >= 999.95 && unit + 1 < units.size(); ++unit) {
        scaled /= 1000;
    }
    const int decimals = scaled < 9.995 ? 2 : 1;
    return fmt::format("{:.{}f}{}", scaled, unit == 0 ? 0 : decimals, units[unit]);
}

bool isDigit(char character) {
    return character >= '0' && character <= '9';
}

std::string_view takeNumber(std::string_view& text) {
    std::string_view digits =
        text.substr(0, static_cast<size_t>(std::ranges::find_if_not(text, isDigit) - text.begin()));
    text.remove_prefix(digits.size());
    digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
    return digits;
}

} // namespace

std::string formatBytes(int64_t bytes) {
    return withUnit(bytes, {" B", " kB", " MB", " GB", " TB"});
}

std::string formatShortCount(int64_t count) {
    return withUnit(count, {"", " K", " M", " B", " T"});
}

std::string formatCount(int64_t count) {
    std::string digits = std::to_string(count);
    for (auto position = std::ssize(digits) - 3; position > (count < 0 ? 1 : 0); position -= 3) {
        digits.insert(static_cast<size_t>(position), ",");
    }
    return digits;
}

std::string formatPercent(int64_t part, int64_t whole) {
    if (part == 0 || part == whole) {
        return part == 0 ? "0%" : "100%";
    }
    const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
    if (percent < 0.05 || (percent >= 99.95 && percent < 100)) {
        return percent < 0.05 ? "<0.1%" : ">99.9%";
    }
    return fmt::format("{:.1f}%", percent);
}

std::string countOf(int64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", formatCount(count), noun, count == 1 ? "" : "s");
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string text;
    for (size_t index = 0; index < parts.size(); ++index) {
        text.append(index == 0 ? "" : separator).append(parts[index]);
    }
    return text;
}

std::string listSome(const std::vector<std::string>& names) {
    constexpr ptrdiff_t shown = 3;
    if (std::ssize(names) <= shown) {
        return join(names, ", ");
    }
    return fmt::format("{} and {} more", join({names.begin(), names.begin() + shown}, ", "), std::ssize(names) - shown);
}

std::string printable(std::string_view text) {
    std::string shown;
    for (size_t at = 0; at < text.size();) {
        const std::string_view character = characterAt(text, at);
        at += character.size();
        if (const char32_t point = codePointOf(character); point != invalidCodePoint && !controlsLayout(point)) {
            shown += character;
            continue;
        }
        for (const char byte : character) {
            shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
        }
    }
    return shown;
}

bool isValidUtf8(std::string_view text) {
    return simdjson::validate_utf8(text);
}

std::string asUtf8(std::string_view text) {
    return isValidUtf8(text) ? std::string(text) : printable(text);
}

std::string csvCell(std::string_view text) {
    const std::string shown = printable(text);
    const size_t first = shown.find_first_not_of(' ');
    std::string cell = first != std::string::npos && contains("=+-@", shown.substr(first, 1)) ? "\"'" : "\"";
    for (const char character : shown) {
        cell.append(character == '"' ? 2 : 1, character);
    }
    return cell + '"';
}

std::string lowerCase(std::string_view text) {
    std::string lower(text);
    for (char& character : lower) {
        if (character >= 'A' && character <= 'Z') {
            character = static_cast<char>(character - 'A' + 'a');
        }
    }
    return lower;
}

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

bool isOneOf(std::string_view text, std::initializer_list<std::string_view> choices) {
    return std::ranges::find(choices, text) != choices.end();
}

std::string_view lastPart(std::string_view name) {
    return name.substr(name.rfind('.') + 1);
}

std::optional<int64_t> parseSize(std::string_view text) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
    return error == std::errc() && end == text.end() && isDigit(text.front()) ? std::optional(size) : std::nullopt;
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
        parts.emplace_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.emplace_back(text);
    return parts;
}

bool naturalLess(std::string_view a, std::string_view b) {
    const std::string_view wholeA = a;
    const std::string_view wholeB = b;
    // Names share long beginnings, which are skipped up to the number that they may end in.
    constexpr size_t word = 8;
    size_t shared = 0;
    while (shared + word <= std::min(a.size(), b.size()) && std::memcmp(&a[shared], &b[shared], word) == 0) {
        shared += word;
    }
    while (shared > 0 && isDigit(a[shared - 1])) {
        --shared;
    }
    a.remove_prefix(shared);
    b.remove_prefix(shared);
    while (!a.empty() && !b.empty()) {
        if (isDigit(a[0]) && isDigit(b[0])) {
            const std::string_view first = takeNumber(a);
            const std::string_view second = takeNumber(b);
            if (first != second) {
                return std::pair(first.size(), first) < std::pair(second.size(), second);
            }
        } else if (a[0] != b[0]) {
            return static_cast<unsigned char>(a[0]) < static_cast<unsigned char>(b[0]);
        } else {
            a.remove_prefix(1);
            b.remove_prefix(1);
        }
    }
    return a.empty() && b.empty() ? wholeA < wholeB : a.empty();
}

} // namespace ws
