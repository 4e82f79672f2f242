#pragma once

#include "tokenizer/encoding/unicode.h"

#include <functional>
#include <memory>

namespace ws {

/// Finds a plain string or a regular expression in valid UTF-8. It never matches the empty text. Thread-safe.
class TextPattern {
public:
    /// Takes Oniguruma's syntax, as tokenizer.json has it. Empty if that is wrong, or may mean something else to PCRE2.
    static std::optional<TextPattern> ofRegex(std::string_view regex,
                                              UnicodeVersion version = UnicodeVersion::Patterns);
    /// For a regular expression of our own.
    static TextPattern ofKnownRegex(std::string_view regex, UnicodeVersion version = UnicodeVersion::Patterns);
    /// `text` is not empty.
    static TextPattern ofText(std::string text);

    /// Visits all of the text in order: each match, and what lies between matches.
    void forEachStretch(std::string_view text, const std::function<void(std::string_view, bool isMatch)>& visit) const;

private:
    class Regex;

    std::string text_;
    std::shared_ptr<const Regex> regex_;
    UnicodeVersion version_ = UnicodeVersion::Patterns;
};

} // namespace ws
