#pragma once

#include "analysis/pictures/sheet.h"

namespace ws {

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
    bool isSampled = false;  ///< Only the first row of each cell was read

    size_t heapBytes() const { return cells.capacity() * sizeof(Cell); }
    /// Null outside the region.
    const Cell* cellAt(int64_t row, int64_t column) const;
    /// The first entry of a cell.
    Spot spotOf(size_t cell) const;
};

/// Every entry of the region is read; none is sampled. The region is clipped to the tensor and grown to whole cells,
/// which come from cached tiles, so that panning and zooming back read only what is new.
std::shared_ptr<const Heatmap> heatmapOf(Job& job, const Tensor& tensor, Region region, int maxWidth, int maxHeight);

/// A quick heatmap from a sample of the rows. Null where the exact one would take no longer.
std::shared_ptr<const Heatmap> sketchOf(Job& job, const Tensor& tensor, Region region, int maxWidth, int maxHeight);

/// A positive magnitude that all but the strongest cells stay within.
double usualPeakOf(const Heatmap& map);

/// The few cells that need a marker to be noticed: those with NaN or Inf, and peaks far above all others.
std::vector<size_t> markedCellsOf(const Heatmap& map);

} // namespace ws
