#include "edit/pad/padded_tensor.h"

#include "base/scratch.h"
#include "tensor/cast.h"

#include <cstring>

namespace ws {
namespace {

/// A padded tensor is a series of runs, one for each index of the outer dimensions: data, and padding
/// before or after it.
struct Runs {
    int64_t data;
    int64_t padded;
    int64_t dataStart;

    /// How many of the source's elements come before `index` of the padded tensor.
    int64_t sourceIndex(int64_t index) const {
        return index / padded * data + std::clamp<int64_t>(index % padded - dataStart, 0, data);
    }
};

/// `readSource` fills `Element`s, of which `size` make one entry.
template <typename Element, typename Read>
void readPadded(const Runs& runs, const Read& readSource, int64_t size, std::string_view filler, Range range,
                Element* out) {
    const Range wanted{runs.sourceIndex(range.first), runs.sourceIndex(range.end()) - runs.sourceIndex(range.first)};
    const Scratch source(wanted.count * size);
    if (wanted.count > 0) {
        readSource(wanted, source.data<Element>());
    }
    const Element* next = source.data<Element>();
    const int64_t fillerEntries = std::ssize(filler) / size;
    for (int64_t index = range.first; index < range.end();) {
        const int64_t within = index % runs.padded;
        const bool isData = within >= runs.dataStart && within < runs.dataStart + runs.data;
        const int64_t phase = index % fillerEntries;
        const int64_t count =
            std::min(range.end() - index, isData ? runs.dataStart + runs.data - within : fillerEntries - phase);
        const void* from = isData ? static_cast<const void*>(next) : filler.data() + phase * size;
        std::memcpy(out + (index - range.first) * size, from, static_cast<size_t>(count * size));
        next += isData ? count * size : 0;
        index += count;
    }
}

struct ColumnMeans {
    std::vector<double> means;

    size_t heapBytes() const { return means.capacity() * sizeof(double); }
};

ColumnMeans columnMeans(Job& job, const Tensor& source) {
    const Reader reader = source.prepare(job);
    const int64_t rows = source.shape().front();
    const int64_t columns = source.elements() / rows;
    // A fixed number of bands, added in order, keeps the result the same for any thread count.
    constexpr int64_t bands = 64;
    const int64_t bandRows = ceilDiv(rows, bands);
    std::vector<double> sums(static_cast<size_t>(bands * columns));
    job.forEach(ceilDiv(rows, bandRows), [&](int64_t band) {
        const Scratch row(columns * int64_t{sizeof(double)});
        double* bandSums = sums.data() + band * columns;
        for (int64_t index = band * bandRows; index < std::min(rows, (band + 1) * bandRows); ++index) {
            readDoubles(reader, source.dtype(), {index * columns, columns}, row.data<double>());
            std::transform(bandSums, bandSums + columns, row.data<double>(), bandSums, std::plus());
        }
    });
    ColumnMeans result{std::vector<double>(static_cast<size_t>(columns))};
    for (size_t index = 0; index < sums.size(); ++index) {
        result.means[index % result.means.size()] += sums[index] / static_cast<double>(rows);
    }
    return result;
}

} // namespace

TensorPtr paddedTensor(TensorPtr source, size_t dimension, int64_t length, bool first, TensorPtr filler) {
    Shape shape = source->shape();
    const int64_t inner = elementCount({shape.begin() + static_cast<ptrdiff_t>(dimension) + 1, shape.end()});
    Runs runs{shape[dimension] * inner, checkedMul(length, inner), 0};
    runs.dataStart = first ? runs.padded - runs.data : 0;
    shape[dimension] = length;
    const DType dtype = source->dtype();
    const Key key = makeKey("padded", source->key(), dimension, length, first, filler->key());
    return makeTensor(
        dtype, std::move(shape), key, [source = std::move(source), filler = std::move(filler), runs](Job& job) {
            const Reader inside = source->prepare(job);
            Reader reader{[values = inside.values, runs, size = bytesOf(source->dtype()), fill = readAll(job, *filler)](
                              Range range, std::byte* out) { readPadded(runs, values, size, fill, range, out); }};
            if (inside.mask) {
                reader.mask = [mask = inside.mask, runs](Range range, uint8_t* out) {
                    readPadded(runs, mask, 1, "\1", range, out);
                };
            }
            return reader;
        });
}

TensorPtr constantFiller(DType dtype, double value) {
    std::string element(static_cast<size_t>(bytesOf(dtype)), '\0');
    const bool held = elementType(dtype).fromDouble(value, reinterpret_cast<std::byte*>(element.data()));
    return held ? memoryTensor(dtype, {}, element) : nullptr;
}

TensorPtr meanRow(const TensorPtr& source) {
    const Key key = makeKey("mean row", source->key());
    const Shape shape(source->shape().begin() + 1, source->shape().end());
    const TensorPtr exact = makeTensor(DType::F64, shape, key, [source, key](Job& job) {
        return Reader{
            [result = job.cache().get(key, [&] { return columnMeans(job, *source); })](Range range, std::byte* out) {
                std::memcpy(out, result->means.data() + range.first, static_cast<size_t>(range.count) * sizeof(double));
            }};
    });
    return castTensor(exact, source->dtype());
}

} // namespace ws
