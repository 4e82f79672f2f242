#include "analysis/statistics/norms.h"

#include "analysis/statistics/reading.h"
#include "base/scratch.h"
#include "base/text.h"
#include "compute/cpu/kernels.h"

#include <cmath>

namespace ws {
namespace {

Norms compute(Job& job, const Tensor& tensor) {
    const MatrixSize size = asMatrix(tensor.shape());
    if (std::max(size.rows, size.columns) > longestNormedSide) {
        fail("Norms are computed for up to {} rows and columns; choose a smaller tensor, or a slice.",
             formatCount(longestNormedSide));
    }
    Norms norms{std::vector<double>(static_cast<size_t>(size.rows)),
                std::vector<double>(static_cast<size_t>(size.columns))};
    if (tensor.elements() == 0) {
        return norms;
    }
    // Each band of rows has column sums of its own, and their number does not depend on the threads.
    const int64_t mostBands = std::min(ceilDiv(tensor.elements(), 4 * chunkElements), longestNormedSide / size.columns);
    const int64_t bandRows = ceilDiv(size.rows, mostBands);
    std::vector<std::vector<double>> bands(static_cast<size_t>(ceilDiv(size.rows, bandRows)));
    const Reader reader = tensor.prepare(job);
    job.forEach(std::ssize(bands), [&](int64_t band) {
        std::vector<double> squares(norms.columns.size());
        const Scratch values(chunkElements * int64_t{sizeof(float)});
        const int64_t end = std::min((band + 1) * bandRows, size.rows) * size.columns;
        for (int64_t first = band * bandRows * size.columns; first < end; first += chunkElements) {
            job.throwIfCancelled();
            const Range range{first, std::min(chunkElements, end - first)};
            readSaturated(reader, tensor.dtype(), range, values.data<float>());
            for (int64_t at = first; at < range.end();) {
                const int64_t column = at % size.columns;
                const int64_t count = std::min(size.columns - column, range.end() - at);
                norms.rows[static_cast<size_t>(at / size.columns)] +=
                    cpu::addSquares(values.data<float>() + (at - first), count, squares.data() + column);
                at += count;
            }
        }
        bands[static_cast<size_t>(band)] = std::move(squares);
    });
    for (const std::vector<double>& squares : bands) {
        std::ranges::transform(norms.columns, squares, norms.columns.begin(), std::plus());
    }
    for (std::vector<double>* side : {&norms.rows, &norms.columns}) {
        std::ranges::transform(*side, side->begin(), [](double square) { return std::sqrt(square); });
    }
    return norms;
}

} // namespace

std::shared_ptr<const Norms> normsOf(Job& job, const Tensor& tensor) {
    return job.cache().get(makeKey("norms", tensor.key()), [&] { return compute(job, tensor); });
}

double medianOf(std::vector<double> values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    return values.empty() ? 0 : *middle;
}

} // namespace ws
