#pragma once

#include "tensor/tensor.h"

namespace ws {

// Both scan an encodable tensor, through the job's cache. What covers NaN or infinity is not finite.

/// The mean of the largest magnitudes of its blocks. `blockSize` divides a chunk.
float meanOfBlockMaxima(Job& job, const Tensor& tensor, int64_t blockSize);

/// The largest magnitude in each row of a matrix, for rows that are too long to hold.
std::shared_ptr<const std::vector<float>> rowMaxima(Job& job, const Tensor& matrix);

} // namespace ws
