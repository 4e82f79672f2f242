#pragma once

#include "model/model.h"

namespace ws {

/// Gives `model`, which was translated from a GGUF or from Meta's format, the tokenizer, the chat templates and the
/// generation settings of its `source`. Fails for a GGUF whose tokenizer cannot be translated. Returns what is lost.
std::vector<std::string> addFolderTokenizer(Job& job, Model& model, const Container& source);

} // namespace ws
