#pragma once

// Normalizers and splitters that go by classes of characters, as the tokenizers library has them.

#include "tokenizer/encoding/character_map.h"
#include "tokenizer/encoding/splitters.h"

namespace ws {

/// Each character by itself, so a sigma at the end of a word is like any other.
std::string lowerCharacters(std::string_view text);
std::string_view withoutOuterSpace(std::string_view text, bool left, bool right);
/// The library applies SentencePiece's rules to one grapheme at a time.
std::string mappedByGrapheme(const CharacterMap& rules, std::string_view text);

struct BertNormalizer {
    bool cleans = true;
    bool spacesIdeographs = true;
    bool stripsAccents = true;
    bool lowers = true;

    std::string operator()(std::string_view text) const;
};

Splitter splitAtWhiteSpace();
/// At white space, and around each punctuation mark.
Splitter splitAsBert();

} // namespace ws
