#pragma once

#include "base/file.h"
#include "tensor/tensor.h"

namespace ws {

/// Row-major elements that start at byte `offset` of a file.
TensorPtr fileTensor(InputFilePtr file, int64_t offset, DType dtype, Shape shape);

/// The same within a tensor of bytes.
TensorPtr viewOfBytes(TensorPtr bytes, int64_t offset, DType dtype, Shape shape);

/// Consecutive elements of `source`.
TensorPtr sliced(TensorPtr source, int64_t first, Shape shape);

/// The values of big-endian elements.
TensorPtr byteSwapped(TensorPtr source);

bool isContiguous(const Shape& shape, const Shape& strides);

/// How many elements of its source a strided view reaches over.
int64_t stridedExtent(const Shape& shape, const Shape& strides);

/// A view of `source`'s elements. Strides count elements, are not negative, and stay within `source`.
TensorPtr stridedView(TensorPtr source, Shape shape, Shape strides);

/// Swaps the last two dimensions.
TensorPtr transposed(const TensorPtr& matrix);

/// The tensor of `shape` whose elements `source` holds with the first index changing fastest.
TensorPtr fromColumnMajor(TensorPtr source, const Shape& shape);

/// Read whole into the job's cache, for a small tensor that is read many times in scattered order.
TensorPtr heldInMemory(TensorPtr source);

/// The same elements under another shape.
TensorPtr reshaped(TensorPtr source, Shape shape);

} // namespace ws
