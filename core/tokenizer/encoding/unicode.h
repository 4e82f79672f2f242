#pragma once

// Each tokenizer library has its own version of Unicode built in, and the system's libraries have yet another.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ws {

enum class UnicodeVersion : uint8_t {
    LlamaCpp = 15,
    Patterns = 16, ///< Of the regular expressions in tokenizers and tiktoken
    Digits = 17,   ///< Of tokenizers' step of that name. Only numbers are known at this version.
};

/// Replaces each character newer than Unicode 14 with an old one of the same length, and of the category that it has
/// in `version`. Empty if the text has none.
std::optional<std::string> withOldCharacters(std::string_view text, UnicodeVersion version);

struct NormalForm {
    bool composes;
    bool isCompatible;
};

/// As the tokenizers library normalizes, which is by Unicode 9.
std::string inNormalForm(std::string_view text, NormalForm form);

bool isWhiteSpace(char32_t point);

} // namespace ws
