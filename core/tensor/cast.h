#pragma once

#include "tensor/tensor.h"

namespace ws {

/// A float tensor as float64, float32, float16 or bfloat16, rounded as PyTorch rounds.
TensorPtr castTensor(TensorPtr source, DType dtype);

} // namespace ws
