#pragma once

#include <string>
#include <string_view>

namespace ws {

/// How SentencePiece writes a space.
inline constexpr std::string_view spaceMark = "▁";

inline std::string replaceAll(std::string_view text, std::string_view part, std::string_view replacement) {
    std::string replaced;
    for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part)) {
        replaced.append(text.substr(0, at)).append(replacement);
        text.remove_prefix(at + part.size());
    }
    replaced.append(text);
    return replaced;
}

} // namespace ws
