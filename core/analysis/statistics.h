#pragma once

#include "tensor/tensor.h"

namespace ws {

/// The moments cover the finite values, and mean nothing if there are none.
struct Statistics {
    int64_t finite = 0;
    double min = 0;
    double max = 0;
    double mean = 0;
    double deviation = 0; ///< Of the population
    int64_t zeros = 0;
    int64_t nans = 0;
    int64_t infinities = 0;
};

/// Complex tensors are described by their magnitudes.
Statistics statisticsOf(Job& job, const Tensor& tensor);

} // namespace ws
