#pragma once

#include "tensor/tensor.h"

namespace ws {

struct Spectrum {
    std::vector<double> values; ///< Largest first

    size_t heapBytes() const { return values.capacity() * sizeof(double); }
};

/// The singular values of a tensor seen as a matrix. The first call loads the LibTorch module.
std::shared_ptr<const Spectrum> singularValuesOf(Job& job, const TensorPtr& tensor);

} // namespace ws
