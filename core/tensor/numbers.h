#pragma once

#include "tensor/tensor.h"
#include <iterator>

namespace ws {

/// A small vector held in memory. `numbers` are contiguous, and are elements of `dtype` as they stand.
template <typename Numbers>
TensorPtr tensorOfNumbers(DType dtype, const Numbers& numbers) {
    const auto* bytes = reinterpret_cast<const char*>(numbers.data());
    return memoryTensor(dtype, {std::ssize(numbers)}, std::string(bytes, bytes + numbers.size() * sizeof(numbers[0])));
}

} // namespace ws
