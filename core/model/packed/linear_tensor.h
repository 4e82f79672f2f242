#pragma once

#include "compute/linear_codes.h"
#include "tensor/quantized.h"

namespace ws {

/// What `scaledTensor` gives for these codes, several times faster. `stored` holds their bytes, as any type. Null
/// unless they are a matrix without padding or zero points, whose rows divide into groups that are in order.
TensorPtr linearTensor(LinearType type, const TensorPtr& stored, const Shape& shape, const Scaling& scaling);

} // namespace ws
