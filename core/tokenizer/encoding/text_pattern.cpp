#include "tokenizer/encoding/text_pattern.h"

#include "base/error.h"
#include "base/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>

namespace ws {
namespace {

/// PCRE2's own \s has U+180E too.
constexpr std::string_view whiteSpace = R"(\t-\r \x{85}\p{Z})";

/// Rewrites a pattern for PCRE2, and accepts only what is known to mean the same to both.
class Translator {
public:
    explicit Translator(std::string_view regex) : rest_(regex) {}

    std::optional<std::string> translate() {
        while (!rest_.empty()) {
            if (!(rest_[0] == '\\' ? escape() : isInClass_ ? classMember() : item())) {
                return std::nullopt;
            }
        }
        return out_;
    }

private:
    bool take(size_t count, std::string_view written) {
        out_ += written;
        rest_.remove_prefix(count);
        return true;
    }

    bool copy(size_t count) { return take(count, rest_.substr(0, count)); }

    bool copyAny(std::initializer_list<std::string_view> starts) {
        return std::ranges::any_of(
            starts, [&](std::string_view start) { return rest_.starts_with(start) && copy(start.size()); });
    }

    bool escape() {
        const std::string_view letter = rest_.substr(1, 1);
        if (letter == "s") {
            return take(2, isInClass_ ? std::string(whiteSpace) : fmt::format("[{}]", whiteSpace));
        }
        if (letter == "S") {
            return !isInClass_ && take(2, fmt::format("[^{}]", whiteSpace));
        }
        if (letter == "p" || letter == "P") {
            // General categories have one or two letters. Scripts differ between the two.
            const size_t end = rest_.find('}');
            return rest_.substr(2, 1) == "{" && (end == 4 || end == 5) && contains("LMNPSZC", rest_.substr(3, 1)) &&
                   copy(end + 1);
        }
        return !letter.empty() && contains(R"(dDrntf !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)", letter) && copy(2);
    }

    bool classMember() {
        isInClass_ = rest_[0] != ']';
        return rest_[0] != '[' && !rest_.starts_with("&&") && copy(1);
    }

    bool repetition() {
        const size_t end = rest_.find_first_not_of("0123456789,", 1);
        return end != std::string_view::npos && rest_[end] == '}' && rest_[1] != ',' &&
               !isOneOf(rest_.substr(end + 1, 1), {"+", "?"}) && copy(end + 1);
    }

    bool item() {
        if (rest_.starts_with("(?") || rest_.starts_with("(*")) {
            // Oniguruma also folds several letters into one, which cannot happen in these.
            return copyAny(
                {"(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?i:'s|'t|'re|'ve|'m|'ll|'d)", "(?i:[sdmt]|ll|ve|re)"});
        }
        if (rest_[0] == '{') {
            return repetition();
        }
        isInClass_ = rest_[0] == '[';
        return rest_[0] != '^' && rest_[0] != '$' && !rest_.starts_with("[]") && !rest_.starts_with("[^]") && copy(1);
    }

    std::string_view rest_;
    std::string out_;
    bool isInClass_ = false;
};

PCRE2_SPTR unitsOf(std::string_view text) {
    return reinterpret_cast<PCRE2_SPTR>(text.data());
}

} // namespace

template <auto release>
struct Release {
    void operator()(auto* pointer) const { release(pointer); }
};

class TextPattern::Regex {
public:
    explicit Regex(const std::string& regex) {
        int error = 0;
        PCRE2_SIZE offset = 0;
        code_.reset(pcre2_compile(unitsOf(regex), regex.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr));
        if (code_) {
            // Where this fails, the interpreter runs.
            pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
        }
    }

    bool isUsable() const {
        uint32_t matchesEmpty = 1;
        return code_ && pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matchesEmpty) == 0 && matchesEmpty == 0;
    }

    /// The start and end of the first match at or after `from`, or twice the text's end.
    std::pair<size_t, size_t> find(std::string_view text, size_t from) const {
        thread_local const std::unique_ptr<pcre2_match_data, Release<pcre2_match_data_free>> match(
            pcre2_match_data_create(1, nullptr));
        thread_local const std::unique_ptr<pcre2_match_context, Release<pcre2_match_context_free>> context(
            pcre2_match_context_create(nullptr));
        if (!match || !context) {
            throw std::bad_alloc();
        }
        // The usual patterns step back through a long run a few times, which the default limit would end.
        pcre2_set_match_limit(context.get(),
                              static_cast<uint32_t>(std::min<size_t>(10'000'000 + 16 * text.size(), UINT32_MAX)));
        const int status =
            pcre2_match(code_.get(), unitsOf(text), text.size(), from, PCRE2_NO_UTF_CHECK, match.get(), context.get());
        if (status == PCRE2_ERROR_NOMATCH) {
            return {text.size(), text.size()};
        }
        if (status < 0) {
            fail("The tokenizer's pattern for splitting takes too many steps on this text; try another text.");
        }
        const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());
        return {ends[0], ends[1]};
    }

private:
    std::unique_ptr<pcre2_code, Release<pcre2_code_free>> code_;
};

std::optional<TextPattern> TextPattern::ofRegex(std::string_view regex, UnicodeVersion version) {
    const std::optional<std::string> translated = Translator(regex).translate();
    if (!translated || withOldCharacters(regex, version)) {
        return std::nullopt;
    }
    TextPattern pattern;
    pattern.regex_ = std::make_shared<const Regex>(*translated);
    pattern.version_ = version;
    return pattern.regex_->isUsable() ? std::optional(pattern) : std::nullopt;
}

TextPattern TextPattern::ofKnownRegex(std::string_view regex, UnicodeVersion version) {
    std::optional<TextPattern> pattern = ofRegex(regex, version);
    if (!pattern) {
        fail("This system's PCRE2 cannot compile {}; install one that supports Unicode.", regex);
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
    const std::optional<std::string> old = regex_ ? withOldCharacters(text, version_) : std::nullopt;
    const auto find = [&](size_t from) {
        if (regex_) {
            return regex_->find(old ? *old : text, from);
        }
        const size_t start = std::min(text.find(text_, from), text.size());
        return std::pair(start, std::min(start + text_.size(), text.size()));
    };
    for (size_t done = 0; done < text.size();) {
        const auto [start, end] = find(done);
        if (start > done) {
            visit(text.substr(done, start - done), false);
        }
        if (end > start) {
            visit(text.substr(start, end - start), true);
        }
        done = end;
    }
}

} // namespace ws
