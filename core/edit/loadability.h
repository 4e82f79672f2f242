#pragma once

#include "edit/draft.h"

namespace ws {

/// For a folder, after the last step. A source that lacks tensors gives an export that loaders fill with random
/// values, so that gets a warning and no loading line.
void warnIfIncomplete(Draft& draft, const Model& source);

/// Adapts the config of a model in MLX's types to what mlx-lm reads, and fails if it would compute another model.
void fitToMlx(Draft& draft);

} // namespace ws
