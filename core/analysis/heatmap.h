#pragma once

#include "tensor/tensor.h"

namespace ws {

/// A part of a tensor seen as a matrix.
struct Region {
    Range rows;
    Range columns;
};

/// A region reduced to a grid. Each cell covers `rowStep` by `columnStep` entries, and those at the far
/// edges fewer.
struct Heatmap {
    struct Cell {
        float peak = 0;  ///< The entry of largest magnitude, so that a lone outlier or NaN stays visible
        float zeros = 0; ///< The fraction that is zero, which the peak would hide
    };

    Region region;
    int64_t rowStep = 1;
    int64_t columnStep = 1;
    int64_t width = 0;
    int64_t height = 0;
    std::vector<Cell> cells; ///< Row-major

    size_t heapBytes() const { return cells.capacity() * sizeof(Cell); }
    /// Null outside the region.
    const Cell* cellAt(int64_t row, int64_t column) const;
};

/// Every entry of the region is read; none is sampled. The region is first clipped to the tensor.
std::shared_ptr<const Heatmap> heatmapOf(Job& job, const Tensor& tensor, Region region, int maxWidth, int maxHeight);

} // namespace ws
