#pragma once

#include "tokenizer/encoding/added_tokens.h"

#include <set>

namespace ws {

/// All that a tokenizer.json says of a BPE or WordPiece tokenizer.
struct TokenizerDescription {
    using Pair = std::pair<std::string, std::string>;

    std::vector<std::string> pieces{}; ///< By id, each different and valid UTF-8
    bool isWordPiece = false;          ///< With the steps of an uncased BERT
    std::vector<Pair> merges{};
    bool ignoresMerges = false;
    /// These split a text before its bytes are spelled. Without any, spaces are marked as SentencePiece marks them.
    std::vector<std::string_view> patterns{};
    bool addsSpace = false;
    int32_t unknown = noToken;
    std::vector<AddedToken> added{};
    std::set<int32_t> notSpecial{}; ///< Added tokens that are ordinary text
    /// The tokens that are put around every text.
    std::vector<int32_t> before{};
    std::vector<int32_t> after{};

    const std::string& piece(int32_t id) const { return pieces.at(static_cast<size_t>(id)); }
};

/// Every two pieces that make up a third, by the score of that one. Pieces past the last score take no part.
std::vector<TokenizerDescription::Pair> mergesByScore(const Job& job, const std::vector<std::string>& pieces,
                                                      const std::vector<float>& scores);

std::string tokenizerJsonText(const TokenizerDescription& description);

} // namespace ws
