#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// A folder's tokenizer and chat templates, as the keys of a GGUF.
struct GgufTokenizer {
    std::vector<Property> keys;
    std::vector<std::string> differences; ///< What the source's files say and the GGUF does not
    /// Where llama.cpp gives other ids for any GGUF of this tokenizer, whichever converter made it.
    std::vector<std::string> notes;
    /// Its added tokens strip spaces as llama.cpp makes them only in a model whose name has "phi-3".
    bool stripsAsPhi3 = false;
    size_t encodedBytes = 0;

    size_t heapBytes() const { return encodedBytes; }
};

/// Has a token for each of the embedding's `rows`. Fails for a tokenizer that llama.cpp is not known to reproduce.
/// The result is kept in the job's cache.
std::shared_ptr<const GgufTokenizer> ggufTokenizerOf(Job& job, const Container& container, const Json& modelConfig,
                                                     int64_t rows);

} // namespace ws
