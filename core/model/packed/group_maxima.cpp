#include "model/packed/group_maxima.h"

#include "base/scratch.h"
#include "compute/cpu/linear.h"
#include "compute/cpu/tasks.h"

#include <numeric>

namespace ws {
namespace {

void readMaxima(const Reader& reader, DType dtype, Range range, int64_t groupSize, float* maxima) {
    const Scratch values(range.count * bytesOf(dtype));
    reader.values(range, values.data());
    cpu::groupMaxima({values.data(), valueTypeOf(dtype), range.count}, groupSize, maxima);
}

struct RowMaxima {
    std::vector<float> values;

    size_t heapBytes() const { return values.size() * sizeof(float); }
};

} // namespace

float meanOfBlockMaxima(Job& job, const Tensor& tensor, int64_t blockSize) {
    return *job.cache().get(makeKey("mean of block maxima", tensor.key(), blockSize), [&] {
        const Reader reader = tensor.prepare(job);
        std::vector<double> sums(static_cast<size_t>(chunkCount(tensor.elements())));
        job.forEach(std::ssize(sums), [&](int64_t chunk) {
            const Range range = chunkRange(tensor.elements(), chunk);
            const int64_t blocks = ceilDiv(range.count, blockSize);
            const Scratch maxima(blocks * int64_t{sizeof(float)});
            readMaxima(reader, tensor.dtype(), range, blockSize, maxima.data<float>());
            sums[static_cast<size_t>(chunk)] =
                std::accumulate(maxima.data<float>(), maxima.data<float>() + blocks, 0.0);
        });
        const auto blocks = static_cast<double>(ceilDiv(tensor.elements(), blockSize));
        return static_cast<float>(std::accumulate(sums.begin(), sums.end(), 0.0) / blocks);
    });
}

std::shared_ptr<const std::vector<float>> rowMaxima(Job& job, const Tensor& matrix) {
    const auto found = job.cache().get(makeKey("row maxima", matrix.key(), matrix.shape()), [&] {
        const Reader reader = matrix.prepare(job);
        const int64_t columns = matrix.shape()[1];
        const int64_t pieces = chunkCount(columns);
        std::vector<float> ofPieces(static_cast<size_t>(matrix.shape()[0] * pieces));
        job.forEach(std::ssize(ofPieces), [&](int64_t piece) {
            const Range range = chunkRange(columns, piece % pieces);
            readMaxima(reader, matrix.dtype(), {piece / pieces * columns + range.first, range.count}, range.count,
                       ofPieces.data() + piece);
        });
        RowMaxima rows{std::vector<float>(static_cast<size_t>(matrix.shape()[0]))};
        cpu::groupMaxima({ofPieces.data(), WsFloat32, std::ssize(ofPieces)}, pieces, rows.values.data());
        return rows;
    });
    return {found, &found->values};
}

} // namespace ws
