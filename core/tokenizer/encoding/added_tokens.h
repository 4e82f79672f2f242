#pragma once

#include "base/job.h"
#include "tokenizer/encoding/piece_index.h"

namespace ws {

struct AddedToken {
    std::string content;
    int32_t id = noToken;
    bool stripsLeft = false; ///< It also consumes the white space on that side
    bool stripsRight = false;
    bool isSingleWord = false;
};

/// Tokens that are taken out of a text as they are written, before the rest is split into words.
class AddedTokens {
public:
    /// Gets the text in order, as tokens and as stretches with the id `noToken`, none of which is empty.
    using Visit = std::function<void(std::string_view, int32_t id)>;

    void add(AddedToken token);
    const std::vector<AddedToken>& all() const { return tokens_; }

    /// As tokenizers does: of two that overlap, the one that starts first counts.
    void splitLeftmost(const Job& job, std::string_view text, const Visit& visit) const;
    /// As llama.cpp does: of two that overlap, the longer counts. Only ASCII is stripped, and only to the right.
    void splitLongestFirst(const Job& job, std::string_view text, const Visit& visit) const;

private:
    std::vector<AddedToken> tokens_;
    PieceTrie positions_;
};

} // namespace ws
