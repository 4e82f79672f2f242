#pragma once

#include "tensor/tensor.h"

#include <optional>

namespace ws {

/// A nested tensor's components, which `values` holds end to end, stacked and padded with `value` to the largest in
/// each dimension. There is at least one, and the type holds the value. Fails without the LibTorch module.
TensorPtr paddedComponents(const TensorPtr& values, const std::vector<Shape>& components, double value);

/// Each component's length along `dimension`, or without one its whole shape, as int64.
TensorPtr componentLengths(const std::vector<Shape>& components, std::optional<size_t> dimension);

} // namespace ws
