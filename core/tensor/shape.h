#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ws {

/// Outermost dimension first, as in PyTorch.
using Shape = std::vector<int64_t>;

/// Throws SizeOverflow, also for an empty tensor whose other dimensions overflow.
int64_t elementCount(const Shape& shape);

/// In elements, for a tensor without gaps.
Shape rowMajorStrides(const Shape& shape);

/// "768 × 2304", or "scalar".
std::string formatShape(const Shape& shape);

/// Any tensor as a matrix: the first dimension by all the others, and a vector as one row.
struct MatrixSize {
    int64_t rows = 0;
    int64_t columns = 0;
};
MatrixSize asMatrix(const Shape& shape);

} // namespace ws
