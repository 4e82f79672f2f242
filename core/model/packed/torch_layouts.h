#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// Undoes what torch.nn.utils and torch.ao do to a state dict's names: joins `weight_orig` with `weight_mask`, names
/// the weights inside `_packed_params`, and marks their side data as buffers.
void foldTorchLayouts(std::vector<StoredTensor>& tensors);

} // namespace ws
