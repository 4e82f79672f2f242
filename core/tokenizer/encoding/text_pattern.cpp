#include "tokenizer/encoding/text_pattern.h"

#include "base/error.h"

namespace ws {

std::optional<TextPattern> TextPattern::ofRegex(std::string_view regex) {
    TextPattern pattern;
    pattern.regex_ = Regex::compile(regex);
    return pattern.regex_ && !regex.empty() ? std::optional(pattern) : std::nullopt;
}

TextPattern TextPattern::ofKnownRegex(std::string_view regex) {
    std::optional<TextPattern> pattern = ofRegex(regex);
    if (!pattern) {
        throw std::logic_error("A built-in pattern does not compile.");
    }
    return std::move(*pattern);
}

TextPattern TextPattern::ofText(std::string text) {
    TextPattern pattern;
    pattern.text_ = std::move(text);
    return pattern;
}

void TextPattern::forEachStretch(std::string_view text,
                                 const std::function<void(std::string_view, bool isMatch)>& visit) const {
    if (text.empty()) {
        return;
    }
    size_t done = 0;
    const auto visitUpTo = [&](size_t start, size_t end) {
        if (start > done) {
            visit(text.substr(done, start - done), false);
        }
        visit(text.substr(start, end - start), true);
        done = end;
    };
    if (!regex_) {
        for (size_t start = text.find(text_); start != std::string_view::npos; start = text.find(text_, done)) {
            visitUpTo(start, start + text_.size());
        }
    } else {
        // The usual patterns step back through a long run a few times, so the limit grows with the text.
        const size_t mostRetries = 10'000'000 + 16 * text.size();
        if (!regex_->forEachMatch(text, mostRetries, std::ref(visitUpTo))) {
            fail("The tokenizer's pattern for splitting takes too many steps on this text; try another text.");
        }
    }
    if (done < text.size()) {
        visit(text.substr(done), false);
    }
}

} // namespace ws
