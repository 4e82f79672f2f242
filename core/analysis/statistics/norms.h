#pragma once

#include "tensor/tensor.h"

namespace ws {

/// The Euclidean norms of a matrix's rows and columns, over its finite values.
struct Norms {
    std::vector<double> rows;
    std::vector<double> columns;

    size_t heapBytes() const { return (rows.capacity() + columns.capacity()) * sizeof(double); }
};

/// Memory grows with the sides.
inline constexpr int64_t longestNormedSide = 4'000'000;

/// Of a tensor seen as a matrix. Fails if a side is too long.
std::shared_ptr<const Norms> normsOf(Job& job, const Tensor& tensor);

double medianOf(std::vector<double> values);

} // namespace ws
