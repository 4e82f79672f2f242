#pragma once

#include "edit/draft.h"

namespace ws {

/// Has every masked weight written as torch.nn.utils.prune keeps it: `_orig`, with the values under the mask, and
/// `_mask`. No step can follow.
void keepMasks(Draft& draft, const Model& source);

} // namespace ws
