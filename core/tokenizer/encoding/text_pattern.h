#pragma once

#include "base/regex.h"

#include <string>

namespace ws {

/// Finds a plain string or a regular expression in valid UTF-8. Thread-safe.
class TextPattern {
public:
    /// Takes Oniguruma's syntax, as tokenizer.json has it. Empty if the expression is not valid.
    static std::optional<TextPattern> ofRegex(std::string_view regex);
    /// For a regular expression of our own.
    static TextPattern ofKnownRegex(std::string_view regex);
    /// `text` is not empty.
    static TextPattern ofText(std::string text);

    /// Visits all of the text in order: each match, which may be empty, and what lies between matches.
    void forEachStretch(std::string_view text, const std::function<void(std::string_view, bool isMatch)>& visit) const;

private:
    std::string text_;
    std::optional<Regex> regex_;
};

} // namespace ws
