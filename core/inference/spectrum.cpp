#include "inference/spectrum.h"

#include "base/scratch.h"
#include "base/system.h"
#include "inference/engine/engine.h"

#include <cmath>
#include <numeric>

namespace ws {
namespace {

void readFinite(const Reader& reader, DType dtype, Range range, double* out) {
    readDoubles(reader, dtype, range, out);
    if (!std::all_of(out, out + range.count, [](double value) { return std::isfinite(value); })) {
        fail("A matrix with NaN or infinity has no singular values; choose another.");
    }
}

void readRows(Job& job, const Reader& reader, DType dtype, MatrixSize size, Range rows, double* out) {
    job.forEach(chunkCount(rows.count * size.columns), [&](int64_t chunk) {
        const Range part = chunkRange(rows.count * size.columns, chunk);
        readFinite(reader, dtype, {rows.first * size.columns + part.first, part.count}, out + part.first);
    });
}

/// Writes each column as a row. It goes by tiles, so that both reading and writing are in runs.
void readColumns(Job& job, const Reader& reader, DType dtype, MatrixSize size, Range columns, double* out) {
    constexpr int64_t tileRows = 32;
    constexpr int64_t tileColumns = chunkElements / tileRows;
    const int64_t across = ceilDiv(columns.count, tileColumns);
    job.forEach(ceilDiv(size.rows, tileRows) * across, [&](int64_t index) {
        const int64_t top = index / across * tileRows;
        const int64_t left = index % across * tileColumns;
        const int64_t height = std::min(tileRows, size.rows - top);
        const int64_t width = std::min(tileColumns, columns.count - left);
        const Scratch scratch(height * width * bytesOf(DType::F64));
        auto* tile = scratch.data<double>();
        for (int64_t row = 0; row < height; ++row) {
            readFinite(reader, dtype, {(top + row) * size.columns + columns.first + left, width}, tile + row * width);
        }
        for (int64_t column = 0; column < width; ++column) {
            for (int64_t row = 0; row < height; ++row) {
                out[(left + column) * size.rows + top + row] = tile[row * width + column];
            }
        }
    });
}

double effectiveRankOf(const std::vector<double>& values) {
    const double sum = std::accumulate(values.begin(), values.end(), 0.0);
    double entropy = 0;
    for (const double value : values) {
        entropy -= value == 0 ? 0 : value / sum * std::log(value / sum);
    }
    return sum == 0 ? 0 : std::exp(entropy);
}

Spectrum compute(Job& job, const Tensor& tensor, bool isRandomized) {
    const MatrixSize size = asMatrix(tensor.shape());
    const int64_t longer = std::max(size.rows, size.columns);
    const int64_t shorter = std::min(size.rows, size.columns);
    const Reader reader = tensor.prepare(job);
    job.beginStage("Computing singular values", isRandomized ? longer * wsEstimatePasses : longer);
    const auto readTall = [&](int64_t first, int64_t count, double* out) {
        (size.rows >= size.columns ? readRows : readColumns)(job, reader, tensor.dtype(), size, {first, count}, out);
        job.advance(count);
    };
    const Engine engine(moduleFolder());
    if (isRandomized) {
        const WsSpectrumEstimate estimate = engine.estimateSpectrum(longer, shorter, readTall, job.threads());
        return {std::vector(std::begin(estimate.leading), std::end(estimate.leading)), true, shorter,
                estimate.effectiveRank};
    }
    std::vector<double> values = engine.singularValues(longer, shorter, readTall, job.threads());
    const double effectiveRank = effectiveRankOf(values);
    return {std::move(values), false, shorter, effectiveRank};
}

} // namespace

std::shared_ptr<const Spectrum> singularValuesOf(Job& job, const TensorPtr& tensor, int64_t exactUpTo) {
    if (tensor->shape().size() < 2 || tensor->elements() == 0 ||
        elementType(tensor->dtype()).kind == NumberKind::Complex) {
        fail("Only a real matrix has singular values here; choose a tensor with two or more dimensions.");
    }
    const MatrixSize size = asMatrix(tensor->shape());
    const int64_t shorter = std::min(size.rows, size.columns);
    const bool isRandomized = shorter > exactUpTo && shorter >= wsFewestEstimatedColumns;
    return job.cache().get(makeKey("spectrum", tensor->key(), isRandomized),
                           [&] { return compute(job, *tensor, isRandomized); });
}

} // namespace ws
