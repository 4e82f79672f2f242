#pragma once

#include "model/model.h"

namespace ws {

/// Gives `Role::Ema` to the tensors of each further copy of the model in a training checkpoint, so that they do not
/// count.
void markCopiesOfModel(Model& model);

} // namespace ws
