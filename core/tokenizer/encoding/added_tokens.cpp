#include "tokenizer/encoding/added_tokens.h"

#include "base/unicode.h"
#include "tokenizer/encoding/text_pattern.h"

#include <algorithm>
#include <set>

namespace ws {
namespace {

/// Unicode's \w, which Oniguruma's own is not.
bool isWordCharacter(std::string_view character) {
    static const TextPattern word = TextPattern::ofKnownRegex(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])");
    bool isWord = false;
    word.forEachStretch(character, [&](std::string_view /*stretch*/, bool isMatch) { isWord = isMatch; });
    return isWord;
}

bool standsAlone(std::string_view text, size_t start, size_t end) {
    return (start == 0 || !isWordCharacter(characterBefore(text, start))) &&
           (end == text.size() || !isWordCharacter(characterAt(text, end)));
}

size_t startOfSpaces(std::string_view text, size_t end, size_t earliest) {
    while (end > earliest && isWhiteSpace(codePointOf(characterBefore(text, end)))) {
        end -= characterBefore(text, end).size();
    }
    return end;
}

size_t endOfSpaces(std::string_view text, size_t start) {
    while (start < text.size() && isWhiteSpace(codePointOf(characterAt(text, start)))) {
        start += characterAt(text, start).size();
    }
    return start;
}

void visitBetween(std::string_view text, size_t start, size_t end, const AddedTokens::Visit& visit) {
    if (start < end) {
        visit(text.substr(start, end - start), noToken);
    }
}

} // namespace

void AddedTokens::add(AddedToken token) {
    positions_.set(token.content, static_cast<int32_t>(tokens_.size()));
    tokens_.push_back(std::move(token));
}

void AddedTokens::splitLeftmost(const Job& job, std::string_view text, const Visit& visit) const {
    size_t done = 0;
    for (size_t at = 0; at < text.size() && !tokens_.empty();) {
        job.throwIfCancelled();
        const PieceTrie::Match match = positions_.longestPrefix(text.substr(at));
        const size_t start = at;
        at += std::max<size_t>(match.length, 1);
        if (match.length == 0) {
            continue;
        }
        const AddedToken& token = tokens_[static_cast<size_t>(match.value)];
        if (token.isSingleWord && !standsAlone(text, start, at)) {
            continue;
        }
        const size_t first = token.stripsLeft ? std::max(startOfSpaces(text, start, done), done) : start;
        visitBetween(text, done, first, visit);
        done = token.stripsRight ? endOfSpaces(text, std::max(at, done)) : at;
        if (first < done) {
            visit(token.content, token.id);
        }
    }
    visitBetween(text, done, text.size(), visit);
}

void AddedTokens::splitLongestFirst(const Job& job, std::string_view text, const Visit& visit) const {
    std::set<size_t, std::greater<>> lengths;
    std::vector<size_t> starts;
    for (size_t at = 0; at < text.size(); ++at) {
        job.throwIfCancelled();
        positions_.forEachPrefix(text.substr(at), [&](const PieceTrie::Match& match) {
            lengths.insert(match.length);
            if (starts.empty() || starts.back() != at) {
                starts.push_back(at);
            }
        });
    }
    struct Found {
        size_t start;
        size_t end;
        const AddedToken* token;
    };
    std::vector<Found> found;
    std::vector<bool> isTaken(text.size());
    for (const size_t length : lengths) {
        for (const size_t start : starts) {
            job.throwIfCancelled();
            // Earlier matches are at least this long, so any overlap includes the first or the last byte.
            if (start + length > text.size() || isTaken[start] || isTaken[start + length - 1]) {
                continue;
            }
            const PieceTrie::Match match = positions_.longestPrefix(text.substr(start, length));
            if (match.length != length) {
                continue;
            }
            const AddedToken& token = tokens_[static_cast<size_t>(match.value)];
            size_t end = start + length;
            while (token.stripsRight && end < text.size() && !isTaken[end] &&
                   std::string_view(" \t\n\v\f\r").find(text[end]) != std::string_view::npos) {
                ++end;
            }
            std::fill_n(isTaken.begin() + static_cast<ptrdiff_t>(start), end - start, true);
            found.push_back({start, end, &token});
        }
    }
    std::ranges::sort(found, {}, &Found::start);
    size_t done = 0;
    for (const auto& [start, end, token] : found) {
        visitBetween(text, done, start, visit);
        visit(token->content, token->id);
        done = end;
    }
    visitBetween(text, done, text.size(), visit);
}

} // namespace ws
