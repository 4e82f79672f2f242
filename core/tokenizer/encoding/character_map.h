#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ws {

/// SentencePiece's compiled rules for normalizing: a double-array trie of what is replaced, and then the replacements.
class CharacterMap {
public:
    struct Rule {
        size_t length = 0; ///< Of what it replaces. 0 if no rule applies.
        std::string_view replacement{};
    };

    /// Empty `bytes` hold no rules.
    CharacterMap(std::string_view bytes, const std::filesystem::path& path);

    /// The longest that applies at the start of the text.
    Rule ruleFor(std::string_view text) const;

private:
    std::vector<uint32_t> units_;
    std::string replacements_; ///< Each ends in a zero byte
};

} // namespace ws
