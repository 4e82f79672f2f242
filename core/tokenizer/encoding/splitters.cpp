#include "tokenizer/encoding/splitters.h"

#include "tokenizer/byte_level.h"
#include "tokenizer/spaces.h"

namespace ws {
namespace {

bool joins(Matches matches, bool wasMatch, bool isMatch) {
    switch (matches) {
    case Matches::MergedWithPrevious:
        return isMatch && !wasMatch;
    case Matches::MergedWithNext:
        return wasMatch && !isMatch;
    case Matches::Contiguous:
        return wasMatch == isMatch;
    default:
        return false;
    }
}

} // namespace

Splitter splitBy(TextPattern pattern, Matches matches, bool inverts) {
    return [pattern = std::move(pattern), matches, inverts](const Word& word, const WordSink& sink) {
        std::string_view held;
        bool wasMatch = false;
        const auto release = [&] {
            if (!held.empty() && (matches != Matches::Removed || !wasMatch)) {
                sink({held, word.isFirst && held.data() == word.text.data()});
            }
        };
        pattern.forEachStretch(word.text, [&](std::string_view stretch, bool isFound) {
            const bool isMatch = isFound != inverts;
            if (!held.empty() && joins(matches, wasMatch, isMatch)) {
                held = {held.data(), held.size() + stretch.size()};
            } else {
                release();
                held = stretch;
            }
            wasMatch = isMatch;
        });
        release();
    };
}

Splitter markSpaces(std::string mark, Prepend prepend) {
    return [mark = std::move(mark), prepend](const Word& word, const WordSink& sink) {
        std::string marked = replaceAll(word.text, " ", mark);
        if (!marked.starts_with(mark) && (prepend == Prepend::Always || (prepend == Prepend::First && word.isFirst))) {
            marked.insert(0, mark);
        }
        sink({marked, word.isFirst});
    };
}

Splitter spellBytes() {
    return [](const Word& word, const WordSink& sink) { sink({toByteLevel(word.text), word.isFirst}); };
}

} // namespace ws
