// WordPiece as llama.cpp runs it, whose steps are close to those of an uncased BERT.

#include "base/unicode.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/spaces.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

namespace ws {
namespace {

/// The ranges of Han that BERT takes for words of one character.
bool isHanWord(UChar32 point) {
    constexpr std::array<std::pair<UChar32, UChar32>, 7> ranges{{{0x3400, 0x4DBF},
                                                                 {0x4E00, 0x9FFF},
                                                                 {0xF900, 0xFAFF},
                                                                 {0x20000, 0x2A6DF},
                                                                 {0x2A700, 0x2B81F},
                                                                 {0x2B920, 0x2CEAF},
                                                                 {0x2F800, 0x2FA1F}}};
    return std::ranges::any_of(ranges,
                               [&](const auto& range) { return point >= range.first && point <= range.second; });
}

/// In lower case, with spaces between the words. A character becomes the first of those that it decomposes into.
std::string spacedWordsOf(std::string_view text) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::Normalizer2* decomposer = icu::Normalizer2::getNFDInstance(status);
    if (U_FAILURE(status) != 0) {
        fail("ICU cannot normalize the text ({}); install its data again.", u_errorName(status));
    }
    std::string words;
    icu::UnicodeString parts;
    for (size_t at = 0; at < text.size(); at += characterAt(text, at).size()) {
        auto point = static_cast<UChar32>(codePointOf(characterAt(text, at)));
        point = decomposer->getDecomposition(point, parts) != 0 ? parts.char32At(0) : point;
        const uint32_t category = U_GET_GC_MASK(point);
        if (isWhiteSpace(static_cast<char32_t>(point))) {
            words += ' ';
        } else if (point != 0xFFFD && (category & (U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK)) == 0) {
            const bool standsAlone =
                (category & U_GC_P_MASK) != 0 || (point < 0x7F && (category & U_GC_S_MASK) != 0) || isHanWord(point);
            words += standsAlone ? " " : "";
            appendCodePoint(words, static_cast<char32_t>(u_tolower(point)));
            words += standsAlone ? " " : "";
        }
    }
    return words;
}

} // namespace

void setGgufWordPieceStages(const PieceIds& ids, TokenId unknown, Pipeline& pipeline) {
    PieceTrie pieces;
    for (const auto& [piece, id] : ids) {
        pieces.set(piece, id);
    }
    pipeline.normalizers.emplace_back(spacedWordsOf);
    pipeline.splitters.push_back(splitBy(TextPattern::ofText(" "), Matches::Removed));
    pipeline.model = [pieces = std::move(pieces), unknown](const Job&, std::string_view word,
                                                           std::vector<TokenId>& found) {
        const std::string marked = std::string(spaceMark).append(word);
        const size_t before = found.size();
        for (std::string_view rest = marked; !rest.empty();) {
            const PieceTrie::Match match = pieces.longestPrefix(rest);
            if (match.length == 0) {
                found.resize(before);
                found.push_back(unknown);
                return;
            }
            found.push_back(match.value);
            rest.remove_prefix(match.length);
        }
    };
}

} // namespace ws
