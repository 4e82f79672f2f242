#pragma once

// The steps that cut a text into words, which tokenizer.json calls pre-tokenizers.

#include "tokenizer/encoding/text_pattern.h"

namespace ws {

struct Word {
    std::string_view text; ///< Not empty
    bool isFirst;          ///< It starts the whole text, with not even an added token before it
};

using WordSink = std::function<void(const Word&)>;
using Splitter = std::function<void(const Word&, const WordSink&)>;

/// What becomes of a pattern's matches.
enum class Matches : uint8_t { Isolated, Removed, MergedWithPrevious, MergedWithNext, Contiguous };

Splitter splitBy(TextPattern pattern, Matches matches = Matches::Isolated, bool inverts = false);

enum class Prepend : uint8_t { Never, First, Always };

/// Writes each space as `mark`, and puts one before a word that has none.
Splitter markSpaces(std::string mark, Prepend prepend);

/// Writes each byte as a character that prints.
Splitter spellBytes();

} // namespace ws
