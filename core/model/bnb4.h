#pragma once

// bitsandbytes saves a 4-bit weight as its codes under the weight's name, with `.absmax` (a scale for each
// block), `.quant_map` (the 16 levels) and `.quant_state.bitsandbytes__<type>` (JSON) beside it. Double
// quantization makes the scales bytes, and adds `.nested_absmax` and `.nested_quant_map` to decode them.

#include "compute/backend.h"
#include "model/model.h"

namespace ws {

/// Makes `weight`, which is unpacked and laid out as outputs by inputs, an NF4 weight.
void packAsNf4(Weight& weight, BackendPtr backend);

} // namespace ws
