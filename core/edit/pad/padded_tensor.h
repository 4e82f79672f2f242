#pragma once

#include "tensor/tensor.h"

namespace ws {

/// `source` lengthened to `length` along `dimension`. The new entries repeat `filler`, which has the source's
/// type and is one element or one whole slice.
TensorPtr paddedTensor(TensorPtr source, size_t dimension, int64_t length, bool first, TensorPtr filler);

/// Null if the type cannot hold the value.
TensorPtr constantFiller(DType dtype, double value);

/// The mean of a float tensor's slices along its first dimension.
TensorPtr meanRow(const TensorPtr& source);

} // namespace ws
