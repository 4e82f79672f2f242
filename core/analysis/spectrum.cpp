#include "analysis/spectrum.h"

#include "base/system.h"
#include "engine/engine.h"
#include "tensor/layout.h"

#include <cmath>

namespace ws {
namespace {

// The work is cubic in the shorter side and cannot be interrupted; memory is a few of its squares.
constexpr int64_t shorterSideLimit = 4096;

Spectrum compute(Job& job, const TensorPtr& tensor) {
    const MatrixSize size = asMatrix(tensor->shape());
    if (tensor->shape().size() < 2 || tensor->elements() == 0 ||
        elementType(tensor->dtype()).kind == NumberKind::Complex) {
        fail("Only a real matrix has singular values here; choose a tensor with two or more dimensions.");
    }
    if (std::min(size.rows, size.columns) > shorterSideLimit) {
        fail("Singular values are computed up to a shorter side of {}, and this matrix is {}; choose a smaller one.",
             shorterSideLimit, formatShape({size.rows, size.columns}));
    }
    const TensorPtr matrix = reshaped(tensor, {size.rows, size.columns});
    const TensorPtr tall = size.rows >= size.columns ? matrix : transposed(matrix);
    const int64_t rows = tall->shape()[0];
    const int64_t columns = tall->shape()[1];
    const Reader reader = tall->prepare(job);
    job.beginStage("Computing singular values", rows);
    const auto readRows = [&](int64_t firstRow, int64_t rowCount, double* out) {
        job.forEach(chunkCount(rowCount * columns), [&](int64_t chunk) {
            const Range part = chunkRange(rowCount * columns, chunk);
            readDoubles(reader, tall->dtype(), {firstRow * columns + part.first, part.count}, out + part.first);
            if (!std::all_of(out + part.first, out + part.end(), [](double value) { return std::isfinite(value); })) {
                fail("A matrix with NaN or infinity has no singular values; choose another.");
            }
        });
        job.advance(rowCount);
    };
    return {Engine(moduleFolder()).singularValues(rows, columns, readRows, job.threads())};
}

} // namespace

std::shared_ptr<const Spectrum> singularValuesOf(Job& job, const TensorPtr& tensor) {
    return job.cache().get(makeKey("spectrum", tensor->key()), [&] { return compute(job, tensor); });
}

} // namespace ws
