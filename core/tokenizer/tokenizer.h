#pragma once

#include "formats/checkpoint.h"

#include <span>

namespace ws {

using TokenId = int32_t;

/// Turns text into a model's tokens and back. Immutable.
class Tokenizer {
public:
    virtual ~Tokenizer() = default;

    /// For messages, such as "byte-level BPE (tokenizer.json)".
    virtual std::string description() const = 0;
    /// One more than its highest id.
    virtual int64_t size() const = 0;

    /// `text` is valid UTF-8. The special tokens that the tokenizer puts around a text are included.
    virtual std::vector<TokenId> encode(const Job& job, std::string_view text) const = 0;
    /// As the token reads within a text, with any space before it. It may be part of a character.
    virtual std::string textOf(TokenId id) const = 0;
    /// Those that its own files or format say end a text. A model's config may name others.
    virtual std::vector<TokenId> endTokens() const = 0;
};

using TokenizerPtr = std::shared_ptr<const Tokenizer>;

/// Tells the kind by its content. Fails if there is none, or it does something that is not implemented. The result is
/// kept in the job's cache.
TokenizerPtr openTokenizer(Job& job, const Container& container);

} // namespace ws
