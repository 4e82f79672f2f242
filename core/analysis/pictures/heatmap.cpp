#include "analysis/pictures/heatmap.h"

#include "analysis/pictures/peaks.h"

#include <cmath>

namespace ws {
namespace {

constexpr int64_t tileSide = 128; // In cells

/// One direction of a grid whose cells start at multiples of `step`.
struct Axis {
    int64_t length; ///< Of the matrix
    int64_t step;
    Range cells;

    /// The steps are 1, 2, 3, 4, 6, 8, 12 and so on: few enough that tiles are found again.
    static Axis covering(Range wanted, int64_t length, int mostCells) {
        const int64_t first = std::clamp<int64_t>(wanted.first, 0, length);
        const int64_t end = std::clamp(wanted.end(), first, length);
        int64_t step = 1;
        while (ceilDiv(end - first, step) > std::max(mostCells, 1)) {
            step += step % 3 == 0 ? step / 3 : ceilDiv(step, 2);
        }
        return {length, step, {first / step, end > first ? ceilDiv(end, step) - first / step : 0}};
    }

    Range entries() const {
        const int64_t first = cells.first * step;
        return {first, std::min(cells.count * step, length - first)};
    }

    Range tiles() const { return {cells.first / tileSide, ceilDiv(cells.end(), tileSide) - cells.first / tileSide}; }

    Axis ofTiles(Range tiles) const {
        const int64_t first = tiles.first * tileSide;
        return {length, step, {first, std::min(tiles.end() * tileSide, ceilDiv(length, step)) - first}};
    }
};

struct Grid {
    Axis rows;
    Axis columns;

    static Grid covering(const Tensor& tensor, Region region, int maxWidth, int maxHeight) {
        const MatrixSize size = asMatrix(tensor.shape());
        return {Axis::covering(region.rows, size.rows, maxHeight),
                Axis::covering(region.columns, size.columns, maxWidth)};
    }

    Heatmap blank() const {
        return {{rows.entries(), columns.entries()},
                rows.step,
                columns.step,
                columns.cells.count,
                rows.cells.count,
                std::vector<Heatmap::Cell>(static_cast<size_t>(rows.cells.count * columns.cells.count))};
    }

    Key tileKey(const Tensor& tensor, int64_t y, int64_t x) const {
        return makeKey("tile", tensor.key(), rows.step, columns.step, y, x);
    }
};

/// Copies the cells that both maps cover. They have the same steps.
void copyOverlap(const Heatmap& from, Heatmap& to) {
    const int64_t down = (to.region.rows.first - from.region.rows.first) / to.rowStep;
    const int64_t right = (to.region.columns.first - from.region.columns.first) / to.columnStep;
    const int64_t left = std::max<int64_t>(0, -right);
    const int64_t count = std::min(to.width, from.width - right) - left;
    for (int64_t y = std::max<int64_t>(0, -down); y < std::min(to.height, from.height - down); ++y) {
        std::copy_n(from.cells.begin() + (y + down) * from.width + left + right, count,
                    to.cells.begin() + y * to.width + left);
    }
}

/// The tiles of one row that are not cached are reduced together, since they share the matrix's rows.
void fillFromTileRow(Job& job, const Tensor& tensor, const Grid& grid, int64_t y, Heatmap& map) {
    std::vector<int64_t> missing;
    for (int64_t x = grid.columns.tiles().first; x < grid.columns.tiles().end(); ++x) {
        if (const auto tile = job.cache().find<Heatmap>(grid.tileKey(tensor, y, x))) {
            copyOverlap(*tile, map);
        } else {
            missing.push_back(x);
        }
    }
    if (missing.empty()) {
        return;
    }
    const Axis rows = grid.rows.ofTiles({y, 1});
    Heatmap strip = Grid{rows, grid.columns.ofTiles({missing.front(), missing.back() - missing.front() + 1})}.blank();
    findPeaks(job, tensor, strip);
    copyOverlap(strip, map);
    for (const int64_t x : missing) {
        Heatmap tile = Grid{rows, grid.columns.ofTiles({x, 1})}.blank();
        copyOverlap(strip, tile);
        job.cache().store(grid.tileKey(tensor, y, x), std::move(tile));
    }
}

} // namespace

const Heatmap::Cell* Heatmap::cellAt(int64_t row, int64_t column) const {
    if (row < region.rows.first || row >= region.rows.end() || column < region.columns.first ||
        column >= region.columns.end()) {
        return nullptr;
    }
    return &cells[static_cast<size_t>((row - region.rows.first) / rowStep * width +
                                      (column - region.columns.first) / columnStep)];
}

Spot Heatmap::spotOf(size_t cell) const {
    const auto position = static_cast<int64_t>(cell);
    return {region.rows.first + position / width * rowStep, region.columns.first + position % width * columnStep};
}

std::shared_ptr<const Heatmap> heatmapOf(Job& job, const Tensor& tensor, Region region, int maxWidth, int maxHeight) {
    const Grid grid = Grid::covering(tensor, region, maxWidth, maxHeight);
    Heatmap map = grid.blank();
    for (int64_t y = grid.rows.tiles().first; y < grid.rows.tiles().end() && !map.cells.empty(); ++y) {
        fillFromTileRow(job, tensor, grid, y, map);
    }
    return std::make_shared<const Heatmap>(std::move(map));
}

std::shared_ptr<const Heatmap> sketchOf(Job& job, const Tensor& tensor, Region region, int maxWidth, int maxHeight) {
    constexpr int mostRows = 192;
    constexpr int64_t quickElements = 64 * chunkElements;
    const Grid exact = Grid::covering(tensor, region, maxWidth, maxHeight);
    Heatmap map = Grid::covering(tensor, region, maxWidth, std::min(maxHeight, mostRows)).blank();
    if (map.rowStep < 8 || map.region.rows.count * map.region.columns.count < quickElements ||
        job.cache().find<Heatmap>(exact.tileKey(tensor, exact.rows.tiles().end() - 1, exact.columns.tiles().first))) {
        return nullptr;
    }
    map.isSampled = true;
    findPeaks(job, tensor, map);
    return std::make_shared<const Heatmap>(std::move(map));
}

double usualPeakOf(const Heatmap& map) {
    std::vector<float> peaks;
    for (const Heatmap::Cell& cell : map.cells) {
        if (std::isfinite(cell.peak) && cell.peak != 0) {
            peaks.push_back(std::abs(cell.peak));
        }
    }
    const auto usual = peaks.begin() + std::ssize(peaks) * 99 / 100;
    std::ranges::nth_element(peaks, usual);
    return peaks.empty() ? 1 : *usual;
}

std::vector<size_t> markedCellsOf(const Heatmap& map) {
    constexpr size_t mostMarks = 24;
    constexpr float prominence = 4;
    std::vector<size_t> broken;
    std::vector<std::pair<float, size_t>> peaks;
    for (size_t cell = 0; cell < map.cells.size(); ++cell) {
        if (std::isfinite(map.cells[cell].peak)) {
            peaks.emplace_back(std::abs(map.cells[cell].peak), cell);
        } else {
            broken.push_back(cell);
        }
    }
    // Where there are many such cells, they are visible without a marker.
    std::vector<size_t> marks = broken.size() <= mostMarks ? broken : std::vector<size_t>();
    if (peaks.size() > 10 * mostMarks) {
        std::ranges::partial_sort(peaks, peaks.begin() + mostMarks + 1, std::greater());
        for (size_t rank = 0; peaks[rank].first > prominence * peaks[mostMarks].first; ++rank) {
            marks.push_back(peaks[rank].second);
        }
    }
    return marks;
}

} // namespace ws
