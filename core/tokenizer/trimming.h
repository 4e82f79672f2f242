#pragma once

#include "formats/checkpoint.h"

#include <set>

namespace ws {

/// Rewrites a folder's tokenizer to have only some of its tokens, and returns their old ids, ascending. Besides the
/// needed ones, it keeps the added tokens, those that merges form the needed ones from, and those that spell any text.
/// Then the first others stay, up to a multiple or to all `rows` of the embedding. Refuses all but a tokenizer.json.
std::vector<int64_t> trimTokenizer(Container& container, std::set<int64_t> needed, int64_t rows, int64_t multiple);

} // namespace ws
