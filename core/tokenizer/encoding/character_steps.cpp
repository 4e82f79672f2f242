#include "tokenizer/encoding/character_steps.h"

#include "base/unicode.h"
#include "tokenizer/encoding/normal_form.h"

#include <unicode/uchar.h>
#include <unicode/uniset.h>

namespace ws {
namespace {

class CharacterClass {
public:
    explicit CharacterClass(const char16_t* pattern) {
        UErrorCode status = U_ZERO_ERROR;
        members_.applyPattern(icu::UnicodeString(pattern), status).freeze();
    }

    bool has(char32_t point) const { return members_.contains(static_cast<UChar32>(point)) != 0; }

private:
    icu::UnicodeSet members_;
};

/// The library's categories are those of Unicode 8. The characters that are listed have changed theirs since.
struct BertClasses {
    CharacterClass controls{uR"([[[[:Cc:][:Cf:][:Co:]\uFFFD]&[:Age=8.0:]]-[\t\n\r]])"};
    CharacterClass accents{uR"([[[[:Mn:]&[:Age=8.0:]]-[\u1885\u1886\uA9BD\U000111C9]]\u1734])"};
    CharacterClass punctuation{uR"([[[:P:]&[:Age=8.0:]]\u166D\U000111C9!-/\:-@\[-`\{-~])"};
    CharacterClass ideographs{uR"([\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\U00020000-\U0002A6DF\U0002A700-\U0002B81F
                                   \U0002B920-\U0002CEAF\U0002F800-\U0002FA1F])"};
};

const BertClasses& bertClasses() {
    static const BertClasses classes;
    return classes;
}

template <typename Visit>
void visitCharacters(std::string_view text, const Visit& visit) {
    for (size_t at = 0; at < text.size();) {
        const std::string_view character = characterAt(text, at);
        visit(character, codePointOf(character));
        at += character.size();
    }
}

Splitter splitAtCharacters(bool isolatesPunctuation) {
    return [isolatesPunctuation](const Word& word, const WordSink& sink) {
        const char* start = word.text.data();
        const auto releaseUpTo = [&](const char* end) {
            if (end > start) {
                sink({{start, end}, word.isFirst && start == word.text.data()});
            }
            start = end;
        };
        visitCharacters(word.text, [&](std::string_view character, char32_t point) {
            if (isWhiteSpace(point)) {
                releaseUpTo(character.begin());
                start = character.end();
            } else if (isolatesPunctuation && bertClasses().punctuation.has(point)) {
                releaseUpTo(character.begin());
                releaseUpTo(character.end());
            }
        });
        releaseUpTo(word.text.end());
    };
}

} // namespace

std::string lowerCharacters(std::string_view text) {
    constexpr char32_t dottedI = 0x130;
    std::string lowered;
    visitCharacters(text, [&](std::string_view, char32_t point) {
        appendCodePoint(lowered, static_cast<char32_t>(u_tolower(static_cast<UChar32>(point))));
        // The only character that becomes two.
        lowered += point == dottedI ? "\u0307" : "";
    });
    return lowered;
}

std::string_view withoutOuterSpace(std::string_view text, bool left, bool right) {
    while (left && !text.empty() && isWhiteSpace(codePointOf(characterAt(text, 0)))) {
        text.remove_prefix(characterAt(text, 0).size());
    }
    while (right && !text.empty() && isWhiteSpace(codePointOf(characterBefore(text, text.size())))) {
        text.remove_suffix(characterBefore(text, text.size()).size());
    }
    return text;
}

std::string mappedByGrapheme(const CharacterMap& rules, std::string_view text) {
    constexpr size_t longestWhole = 5;
    static const TextPattern graphemes = TextPattern::ofKnownRegex(R"(\X)");
    std::string mapped;
    graphemes.forEachStretch(text, [&](std::string_view grapheme, bool) {
        // The shortest rule that applies to its start replaces all of it.
        for (size_t length = 1; grapheme.size() <= longestWhole && length <= grapheme.size(); ++length) {
            if (const CharacterMap::Rule rule = rules.ruleFor(grapheme.substr(0, length)); rule.length > 0) {
                mapped += rule.replacement;
                return;
            }
        }
        visitCharacters(grapheme, [&](std::string_view character, char32_t) {
            const CharacterMap::Rule rule = rules.ruleFor(character);
            mapped += rule.length > 0 ? rule.replacement : character;
        });
    });
    return mapped;
}

std::string BertNormalizer::operator()(std::string_view text) const {
    const BertClasses& classes = bertClasses();
    std::string normal;
    visitCharacters(text, [&](std::string_view character, char32_t point) {
        if (spacesIdeographs && classes.ideographs.has(point)) {
            normal.append(" ").append(character).append(" ");
        } else if (!cleans || !classes.controls.has(point)) {
            normal += cleans && isWhiteSpace(point) ? " " : character;
        }
    });
    if (stripsAccents) {
        const std::string apart = inNormalForm(normal, {false, false});
        normal.clear();
        visitCharacters(apart, [&](std::string_view character, char32_t point) {
            normal += classes.accents.has(point) ? "" : character;
        });
    }
    return lowers ? lowerCharacters(normal) : normal;
}

Splitter splitAtWhiteSpace() {
    return splitAtCharacters(false);
}

Splitter splitAsBert() {
    return splitAtCharacters(true);
}

} // namespace ws
