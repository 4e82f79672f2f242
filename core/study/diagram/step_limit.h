#pragma once

#include "edit/recipe.h"
#include "study/diagram/structure.h"

namespace ws {

/// The recipe with one step limited to a block, or made to skip it. `weights` are positions in `shown`, which has the
/// ids of `source`. The step is one that has a selection.
Recipe withStepLimited(Job& job, const Model& source, Recipe recipe, size_t step, const Model& shown,
                       const WeightList& weights, bool skips);

} // namespace ws
