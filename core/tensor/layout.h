#pragma once

#include "base/file.h"
#include "tensor/tensor.h"

namespace ws {

/// Row-major elements that start at byte `offset` of a file.
TensorPtr fileTensor(InputFilePtr file, int64_t offset, DType dtype, Shape shape);

bool isContiguous(const Shape& shape, const Shape& strides);

/// How many elements of its source a strided view reaches over.
int64_t stridedExtent(const Shape& shape, const Shape& strides);

/// A view of `source`'s elements. Strides count elements, are not negative, and stay within `source`.
TensorPtr stridedView(TensorPtr source, Shape shape, Shape strides);

/// The transpose of a matrix.
TensorPtr transposed(const TensorPtr& matrix);

/// The same elements under another shape.
TensorPtr reshaped(TensorPtr source, Shape shape);

} // namespace ws
