#include "model/adapter/low_rank_update.h"

#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "tensor/layout.h"

#include <array>
#include <cmath>

namespace ws {
namespace {

constexpr int64_t panelColumns = 512;

std::vector<float> readAllFloats(Job& job, const Tensor& tensor) {
    const Reader reader = tensor.prepare(job);
    std::vector<float> values(static_cast<size_t>(tensor.elements()));
    job.forEach(chunkCount(tensor.elements()), [&](int64_t chunk) {
        const Range range = chunkRange(tensor.elements(), chunk);
        cpu::readFloats(reader, tensor.dtype(), range, values.data() + range.first);
    });
    return values;
}

/// Calls `visit(row, columns, values)` for each row's share of the range.
template <typename Visit>
void forEachRow(Range range, int64_t columns, float* values, const Visit& visit) {
    for (int64_t at = range.first; at < range.end();) {
        const Range part{at % columns, std::min(columns - at % columns, range.end() - at)};
        visit(at / columns, part, values + (at - range.first));
        at += part.count;
    }
}

/// scale·left·right, with both factors in memory.
struct Product {
    std::vector<float> left;
    std::vector<float> right;
    int64_t rank;
    int64_t columns;
    float scale;

    // The terms are summed apart from the weight, which would round each of them to its own precision. Panels are
    // computed whole, so that an element's rounding does not depend on where a range starts.
    void addTo(int64_t row, Range part, float* values) const {
        const float* factors = left.data() + row * rank;
        for (int64_t first = part.first - part.first % panelColumns; first < part.end(); first += panelColumns) {
            const int64_t width = std::min(panelColumns, columns - first);
            std::array<float, panelColumns> panel{};
            float* sums = panel.data();
            for (int64_t term = 0; term < rank; ++term) {
                cpu::addScaled(factors[term], right.data() + term * columns + first, width, sums);
            }
            const int64_t end = std::min(first + width, part.end());
            for (int64_t column = std::max(first, part.first); column < end; ++column) {
                values[column - part.first] += scale * sums[column - first];
            }
        }
    }
};

TensorPtr withProduct(const TensorPtr& weight, const TensorPtr& left, const TensorPtr& right, double scale) {
    const Key key = makeKey("low-rank update", weight->key(), left->key(), right->key(), scale);
    return makeTensor(DType::F32, weight->shape(), key, [=](Job& job) {
        const auto product =
            std::make_shared<const Product>(Product{readAllFloats(job, *left), readAllFloats(job, *right),
                                                    right->shape()[0], right->shape()[1], static_cast<float>(scale)});
        return Reader{[product, source = weight->prepare(job), dtype = weight->dtype()](Range range, std::byte* out) {
            auto* values = reinterpret_cast<float*>(out);
            cpu::readFloats(source, dtype, range, values);
            forEachRow(range, product->columns, values,
                       [&](int64_t row, Range part, float* piece) { product->addTo(row, part, piece); });
        }};
    });
}

struct SquaredLengths {
    std::vector<double> values;

    size_t heapBytes() const { return values.capacity() * sizeof(double); }
};

/// Bands of rows are summed apart and then in order, so that the result does not depend on the thread count.
SquaredLengths measureOutputs(Job& job, const Reader& reader, MatrixSize size, bool outputsAreColumns) {
    const int64_t bandRows = ceilDiv(size.rows, 64);
    const int64_t bands = ceilDiv(size.rows, bandRows);
    const int64_t outputs = outputsAreColumns ? size.columns : size.rows;
    std::vector<double> sums(static_cast<size_t>(outputsAreColumns ? bands * outputs : outputs));
    job.beginStage("Measuring a DoRA weight", size.rows * size.columns);
    job.forEach(bands, [&](int64_t band) {
        double* own = sums.data() + (outputsAreColumns ? band * outputs : 0);
        const auto add = [&](int64_t row, Range part, const float* piece) {
            for (int64_t index = 0; index < part.count; ++index) {
                const auto value = static_cast<double>(piece[index]);
                own[outputsAreColumns ? part.first + index : row] += value * value;
            }
        };
        const int64_t end = std::min(size.rows, (band + 1) * bandRows) * size.columns;
        for (int64_t first = band * bandRows * size.columns; first < end; first += chunkElements) {
            job.throwIfCancelled();
            const Range range{first, std::min(chunkElements, end - first)};
            const Scratch values(range.count * bytesOf(DType::F32));
            reader.values(range, values.data());
            forEachRow(range, size.columns, values.data<float>(), add);
            job.advance(range.count);
        }
    });
    std::vector<double> totals(static_cast<size_t>(outputs));
    for (size_t index = 0; index < sums.size(); ++index) {
        totals[index % totals.size()] += sums[index];
    }
    return {std::move(totals)};
}

/// DoRA keeps only the direction of each output's weights.
TensorPtr withMagnitudes(const TensorPtr& directions, const TensorPtr& magnitudes, bool outputsAreColumns) {
    const Key key = makeKey("magnitudes", directions->key(), magnitudes->key(), outputsAreColumns);
    return makeTensor(DType::F32, directions->shape(), key, [=](Job& job) {
        const MatrixSize size = asMatrix(directions->shape());
        const Reader source = directions->prepare(job);
        const auto lengths = job.cache().get(makeKey("output lengths", directions->key(), outputsAreColumns),
                                             [&] { return measureOutputs(job, source, size, outputsAreColumns); });
        const auto factors = std::make_shared<std::vector<float>>(readAllFloats(job, *magnitudes));
        for (size_t output = 0; output < factors->size(); ++output) {
            (*factors)[output] /= static_cast<float>(std::sqrt(lengths->values[output]));
        }
        return Reader{[=](Range range, std::byte* out) {
            source.values(range, out);
            forEachRow(range, size.columns, reinterpret_cast<float*>(out), [&](int64_t row, Range part, float* piece) {
                for (int64_t index = 0; index < part.count; ++index) {
                    piece[index] *= (*factors)[static_cast<size_t>(outputsAreColumns ? part.first + index : row)];
                }
            });
        }};
    });
}

TensorPtr flattened(const TensorPtr& factor) {
    const int64_t rows = factor->shape()[0];
    return reshaped(factor, {rows, factor->elements() / rows});
}

} // namespace

TensorPtr withUpdate(const TensorPtr& weight, const LowRankUpdate& update) {
    const TensorPtr a = flattened(update.a);
    const TensorPtr b = flattened(update.b);
    const TensorPtr sum = update.isTransposed ? withProduct(weight, transposed(a), transposed(b), update.scale)
                                              : withProduct(weight, b, a, update.scale);
    return update.magnitudes ? withMagnitudes(sum, update.magnitudes, update.isTransposed) : sum;
}

} // namespace ws
