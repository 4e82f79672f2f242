#pragma once

#include "tensor/tensor.h"

namespace ws {

/// Whether ConvRot has a rotation for groups of this many values: a power of four.
bool isConvrotGroup(int64_t size);

/// Multiplies each group of consecutive float32 values by the regular Hadamard matrix of that size, scaled to be
/// orthogonal. The matrix is its own inverse, so this undoes the rotation.
TensorPtr convrotTensor(TensorPtr values, int64_t group);

} // namespace ws
