#include "analysis/pictures/peaks.h"

#include "analysis/statistics/reading.h"
#include "base/scratch.h"
#include "compute/cpu/kernels.h"

#include <bit>
#include <numeric>

namespace ws {
namespace {

/// Gives out rows in order. Short ones are read many at once, which a transposed tensor needs.
class RowSource {
public:
    RowSource(const Job& job, const Reader& reader, const Tensor& tensor)
        : job_(job), reader_(reader), dtype_(tensor.dtype()), rowLength_(asMatrix(tensor.shape()).columns),
          buffer_(chunkElements * int64_t{sizeof(float)}) {}

    /// `columns` are at most a chunk. Rows up to `endRow` will be asked for too.
    const float* read(int64_t row, Range columns, int64_t endRow) {
        if (rowLength_ > chunkElements) {
            fill({row * rowLength_ + columns.first, columns.count});
            return buffer_.data<float>();
        }
        if (row < held_.first || row >= held_.end()) {
            held_ = {row, std::min(endRow - row, chunkElements / rowLength_)};
            fill({row * rowLength_, held_.count * rowLength_});
        }
        return buffer_.data<float>() + (row - held_.first) * rowLength_ + columns.first;
    }

private:
    void fill(Range range) const {
        job_.throwIfCancelled();
        readSaturated(reader_, dtype_, range, buffer_.data<float>());
    }

    const Job& job_;
    const Reader& reader_;
    DType dtype_;
    int64_t rowLength_;
    Scratch buffer_;
    Range held_;
};

/// The entries of some consecutive cells.
Range entriesOf(Range cells, Range region, int64_t step) {
    const int64_t first = region.first + cells.first * step;
    return {first, std::min(cells.count * step, region.end() - first)};
}

/// Reduces the cells `xs` of row `y`: first down each column, which vectorises whatever the cells' width.
void reduceCells(RowSource& source, int64_t y, Range xs, int64_t endRow, Heatmap& map) {
    Range rows = entriesOf({y, 1}, map.region.rows, map.rowStep);
    rows.count = map.isSampled ? 1 : rows.count;
    const Range columns = entriesOf(xs, map.region.columns, map.columnStep);
    std::vector<std::pair<uint32_t, int64_t>> cells(static_cast<size_t>(xs.count));
    for (int64_t chunk = 0; chunk < chunkCount(columns.count); ++chunk) {
        const Range part = chunkRange(columns.count, chunk);
        const Scratch folded(2 * part.count * int64_t{sizeof(uint32_t)});
        auto* peaks = folded.data<uint32_t>();
        uint32_t* zeros = peaks + part.count;
        std::fill_n(peaks, 2 * part.count, 0);
        for (int64_t row = rows.first; row < rows.end(); ++row) {
            cpu::foldPeaks(source.read(row, {columns.first + part.first, part.count}, map.isSampled ? row + 1 : endRow),
                           part.count, peaks, zeros);
        }
        for (int64_t x = part.first / map.columnStep, at = 0; at < part.count; ++x) {
            const int64_t end = std::min(part.count, (x + 1) * map.columnStep - part.first);
            auto& [peak, zeroCount] = cells[static_cast<size_t>(x)];
            peak = std::max(peak, *std::max_element(peaks + at, peaks + end));
            zeroCount = std::accumulate(zeros + at, zeros + end, zeroCount);
            at = end;
        }
    }
    for (int64_t x = 0; x < xs.count; ++x) {
        const auto [peak, zeroCount] = cells[static_cast<size_t>(x)];
        const int64_t entries = rows.count * entriesOf({x, 1}, columns, map.columnStep).count;
        map.cells[static_cast<size_t>(y * map.width + xs.first + x)] = {
            floatFromBits(std::rotr(peak, 1)), static_cast<float>(zeroCount) / static_cast<float>(entries)};
    }
}

} // namespace

void findPeaks(Job& job, const Tensor& tensor, Heatmap& map) {
    const Reader reader = tensor.prepare(job);
    const int64_t bandHeight = std::max<int64_t>(1, chunkElements / asMatrix(tensor.shape()).columns / map.rowStep);
    const int64_t blockWidth = ceilDiv(chunkElements, map.columnStep);
    const int64_t blocks = ceilDiv(map.width, blockWidth);
    job.forEach(ceilDiv(map.height, bandHeight) * blocks, [&](int64_t item) {
        const Range ys = entriesOf({item / blocks, 1}, {0, map.height}, bandHeight);
        const Range xs = entriesOf({item % blocks, 1}, {0, map.width}, blockWidth);
        RowSource source(job, reader, tensor);
        for (int64_t y = ys.first; y < ys.end(); ++y) {
            reduceCells(source, y, xs, entriesOf(ys, map.region.rows, map.rowStep).end(), map);
        }
    });
}

} // namespace ws
