#pragma once

#include "edit/structure/narrow_ranking.h"

namespace ws {

/// The least important layers that the model's config can do without, ascending. It runs the model at once.
std::set<int64_t> chooseLayers(const Draft& draft, const NarrowRanking& ranking);

/// Drops those, and has the linear layers that add to the hidden state make up for them.
void removeLayers(Draft& draft, const NarrowStep& step, const NarrowRanking& ranking);

} // namespace ws
