#include "analysis/heatmap.h"

#include "base/scratch.h"
#include "compute/cpu/kernels.h"

#include <bit>

namespace ws {
namespace {

Range clipped(Range range, int64_t length) {
    const int64_t first = std::clamp<int64_t>(range.first, 0, length);
    return {first, std::clamp(range.end(), first, length) - first};
}

/// Reduces rows of values to one row of cells.
class CellRow {
public:
    explicit CellRow(const Heatmap& map) : map_(map), peaks_(static_cast<size_t>(map.width)), zeros_(peaks_.size()) {}

    /// `first` counts from the region's first column.
    void add(const float* values, int64_t first, int64_t count) {
        const int64_t end = first + count;
        auto cell = static_cast<size_t>(first / map_.columnStep);
        for (int64_t column = first; column < end; ++cell) {
            const int64_t cellEnd = std::min(end, static_cast<int64_t>(cell + 1) * map_.columnStep);
            uint32_t peak = peaks_[cell];
            int64_t zeros = 0;
            for (; column < cellEnd; ++column) {
                // With the sign rotated to the lowest bit, the largest number is the largest magnitude.
                const uint32_t bits = std::rotl(bitsOfFloat(values[column - first]), 1);
                peak = std::max(peak, bits);
                zeros += bits <= 1 ? 1 : 0;
            }
            peaks_[cell] = peak;
            zeros_[cell] += zeros;
        }
    }

    void finish(int64_t rows, Heatmap::Cell* out) const {
        for (size_t cell = 0; cell < peaks_.size(); ++cell) {
            const int64_t columns =
                std::min(map_.columnStep, map_.region.columns.count - static_cast<int64_t>(cell) * map_.columnStep);
            out[cell] = {floatFromBits(std::rotr(peaks_[cell], 1)),
                         static_cast<float>(zeros_[cell]) / static_cast<float>(rows * columns)};
        }
    }

private:
    const Heatmap& map_;
    std::vector<uint32_t> peaks_;
    std::vector<int64_t> zeros_;
};

/// Gives out rows of a region in order. Short rows are read many at once, which a transposed tensor needs.
class RowSource {
public:
    RowSource(const Job& job, const Reader& reader, const Tensor& tensor, Range columns, int64_t endRow)
        : job_(job), reader_(reader), dtype_(tensor.dtype()), rowLength_(asMatrix(tensor.shape()).columns),
          columns_(columns), endRow_(endRow), buffer_(chunkElements * int64_t{sizeof(float)}) {}

    void addTo(CellRow& cells, int64_t row) {
        if (rowLength_ > chunkElements) {
            for (int64_t chunk = 0; chunk < chunkCount(columns_.count); ++chunk) {
                const Range part = chunkRange(columns_.count, chunk);
                read({row * rowLength_ + columns_.first + part.first, part.count});
                cells.add(buffer_.data<float>(), part.first, part.count);
            }
            return;
        }
        if (row >= held_.end()) {
            held_ = {row, std::min(endRow_ - row, chunkElements / rowLength_)};
            read({row * rowLength_, held_.count * rowLength_});
        }
        cells.add(buffer_.data<float>() + (row - held_.first) * rowLength_ + columns_.first, 0, columns_.count);
    }

private:
    void read(Range range) const {
        job_.throwIfCancelled();
        cpu::readFloats(reader_, dtype_, range, buffer_.data<float>());
    }

    const Job& job_;
    const Reader& reader_;
    DType dtype_;
    int64_t rowLength_;
    Range columns_;
    int64_t endRow_;
    Scratch buffer_;
    Range held_;
};

Heatmap reduce(Job& job, const Tensor& tensor, Heatmap map) {
    map.cells.resize(static_cast<size_t>(map.width * map.height));
    if (map.cells.empty()) {
        return map;
    }
    const Reader reader = tensor.prepare(job);
    const Range rows = map.region.rows;
    const int64_t bandHeight = std::max<int64_t>(1, chunkElements / asMatrix(tensor.shape()).columns / map.rowStep);
    job.forEach(ceilDiv(map.height, bandHeight), [&](int64_t band) {
        const int64_t endY = std::min(map.height, (band + 1) * bandHeight);
        RowSource source(job, reader, tensor, map.region.columns,
                         std::min(rows.end(), rows.first + endY * map.rowStep));
        for (int64_t y = band * bandHeight; y < endY; ++y) {
            const Range covered = clipped({rows.first + y * map.rowStep, map.rowStep}, rows.end());
            CellRow cells(map);
            for (int64_t row = covered.first; row < covered.end(); ++row) {
                source.addTo(cells, row);
            }
            cells.finish(covered.count, map.cells.data() + y * map.width);
        }
    });
    return map;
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

std::shared_ptr<const Heatmap> heatmapOf(Job& job, const Tensor& tensor, Region region, int maxWidth, int maxHeight) {
    const MatrixSize size = asMatrix(tensor.shape());
    const Range rows = clipped(region.rows, size.rows);
    const Range columns = clipped(region.columns, size.columns);
    Heatmap map;
    map.region = {rows, columns};
    map.rowStep = std::max<int64_t>(1, ceilDiv(rows.count, std::max(maxHeight, 1)));
    map.columnStep = std::max<int64_t>(1, ceilDiv(columns.count, std::max(maxWidth, 1)));
    map.height = ceilDiv(rows.count, map.rowStep);
    map.width = ceilDiv(columns.count, map.columnStep);
    const Key key = makeKey("heatmap", tensor.key(), rows.first, rows.count, columns.first, columns.count, map.rowStep,
                            map.columnStep);
    return job.cache().get(key, [&] { return reduce(job, tensor, map); });
}

} // namespace ws
