#pragma once

#include "model/model.h"
#include "tokenizer/tokenizer.h"

namespace ws {

/// The model's own tokenizer. One that does not fit it, by kind or by size, is an error that names both.
TokenizerPtr fittingTokenizer(Job& job, const Model& model);

/// 0 if it is not known. In a model of another kind, a table of another size than the config's may be for anything.
int64_t embeddingRows(const Model& model);

struct Misfit {
    std::string reason; ///< Completes a sentence, and names the tokenizer and the model
    /// Only special tokens lack a row, as in some published models, so a text without them is encoded soundly.
    bool isHarmless = false;
};

/// Empty if the tokenizer fits, or the model lacks one or a token embedding. It need not be one that can be run.
std::optional<Misfit> findMisfit(Job& job, const Model& model);

} // namespace ws
