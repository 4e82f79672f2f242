#pragma once

#include "edit/draft.h"

namespace ws {

/// Gives a merged model the tokenizer, chat template and processor that were saved with its adapter, since it was
/// trained with those. Returns whether there was a vocabulary among them.
bool takeAdapterFiles(Draft& draft, const Container& adapter);

} // namespace ws
