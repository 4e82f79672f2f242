#pragma once

#include "model/model.h"
#include "tokenizer/tokenizer.h"

namespace ws {

/// The model's own tokenizer. One that does not fit it, by kind or by size, is an error that names both.
TokenizerPtr fittingTokenizer(Job& job, const Model& model);

} // namespace ws
