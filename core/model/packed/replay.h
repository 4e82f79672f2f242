#pragma once

#include "model/model.h"

namespace ws {

/// Makes a weight that has an encoder give stored bytes in place of those that it would compute. `parts` are vectors of
/// bytes, one for each of the encoder's parts and as long, and are prepared only when the weight is. The encoder's
/// input stays, since errors are measured against it.
void replayParts(Weight& weight, std::vector<TensorPtr> parts);

} // namespace ws
