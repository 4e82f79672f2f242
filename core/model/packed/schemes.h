#pragma once

#include "model/model.h"

namespace ws {

/// Makes `model.weights` of the stored tensors, folding the parts of each packed or masked weight into one. The model
/// has its container, and so its config.
void assembleWeights(Job& job, std::vector<StoredTensor> tensors, Model& model);

} // namespace ws
