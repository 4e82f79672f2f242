#pragma once

#include "base/checked.h"
#include "base/job.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

#include <algorithm>

namespace ws {

/// Consecutive elements, in row-major order.
struct Range {
    int64_t first = 0;
    int64_t count = 0;

    int64_t end() const { return first + count; }
};

/// The unit of all scans. It fits a core's cache, and is a multiple of every quantization block size.
/// It never depends on the thread count, and so neither do results.
constexpr int64_t chunkElements = int64_t{1} << 17;

constexpr int64_t chunkCount(int64_t elements) {
    return ceilDiv(elements, chunkElements);
}

constexpr Range chunkRange(int64_t elements, int64_t chunk) {
    return {chunk * chunkElements, std::min(chunkElements, elements - chunk * chunkElements)};
}

/// A prepared tensor. Reading is a pure function of the range, and safe from any thread.
struct Reader {
    /// Writes the elements in the tensor's own type. The range is not empty.
    std::function<void(Range, std::byte*)> values;
    /// Writes 1 for an entry that is kept and 0 for one that was pruned, which a zero value cannot
    /// tell apart. Empty where nothing was pruned.
    std::function<void(Range, uint8_t*)> mask{};
};

/// An immutable description of values, which are computed only when read.
class Tensor {
public:
    Tensor(DType dtype, Shape shape, const Key& key);
    virtual ~Tensor() = default;

    DType dtype() const { return dtype_; }
    const Shape& shape() const { return shape_; }
    int64_t elements() const { return elements_; }
    int64_t bytes() const { return bytes_; }
    /// Equal keys mean equal values.
    const Key& key() const { return key_; }

    /// Does the scans that reading depends on, through the job's cache. The reader outlives this object.
    virtual Reader prepare(Job& job) const = 0;
    /// The error that `prepare` is known to give. Empty for a tensor that has values.
    virtual std::string_view whyUnreadable() const { return {}; }

private:
    DType dtype_;
    Shape shape_;
    int64_t elements_;
    int64_t bytes_;
    Key key_;
};

using TensorPtr = std::shared_ptr<const Tensor>;

/// A tensor whose `prepare` is the given function.
TensorPtr makeTensor(DType dtype, Shape shape, const Key& key, std::function<Reader(Job&)> prepare);

/// A small tensor held in memory.
TensorPtr memoryTensor(DType dtype, Shape shape, std::string bytes);

/// A tensor that can be listed and counted, but gives this error in place of values.
TensorPtr unreadableTensor(DType dtype, const Shape& shape, std::string error);

/// All the bytes of a small tensor.
std::string readAll(Job& job, const Tensor& tensor);

void readDoubles(const Reader& reader, DType dtype, Range range, double* out);

/// For indices and sizes. A value that is not an integer within 2^53 becomes -1.
std::vector<int64_t> readIntegers(const Reader& reader, DType dtype, Range range);
std::vector<int64_t> readAllIntegers(Job& job, const Tensor& tensor);

} // namespace ws
