#pragma once

// The lazy views that translation makes tensors of.

#include "tensor/tensor.h"

namespace ws {

/// Cuts the elements into units, and gives unit `order[i]` as the i-th of every `order.size()` units.
TensorPtr reordered(TensorPtr source, const std::vector<int64_t>& order, int64_t unit);

/// The values in float32, after `change`. It gets the place of each range, and `key` stands for what it does.
TensorPtr changedValues(TensorPtr source, const Key& key, std::function<void(Range, float*)> change);

/// Every `step`-th index of the second dimension from `first`, `count` in all.
TensorPtr cutAlongSecond(TensorPtr source, int64_t first, int64_t count, int64_t step);

/// Along a dimension, in float32 if their types differ.
TensorPtr joinedAlong(std::vector<TensorPtr> parts, size_t dimension);

/// The same tensor, read several chunks at a time. A range of a transposed matrix costs a read for each row of its
/// source, however short the range is.
TensorPtr readInBands(const TensorPtr& source);

} // namespace ws
