#include "tensor/tensor.h"

#include "base/scratch.h"

#include <cmath>
#include <cstring>

namespace ws {
namespace {

class FunctionTensor final : public Tensor {
public:
    FunctionTensor(DType dtype, Shape shape, const Key& key, std::function<Reader(Job&)> prepare)
        : Tensor(dtype, std::move(shape), key), prepare_(std::move(prepare)) {}

    Reader prepare(Job& job) const override { return prepare_(job); }

private:
    std::function<Reader(Job&)> prepare_;
};

class UnreadableTensor final : public Tensor {
public:
    UnreadableTensor(DType dtype, const Shape& shape, std::string error)
        : Tensor(dtype, shape, makeKey("unreadable", dtype, shape, error)), error_(std::move(error)) {}

    Reader prepare(Job& /*job*/) const override { throw Error(error_); }
    std::string_view whyUnreadable() const override { return error_; }

private:
    std::string error_;
};

} // namespace

Tensor::Tensor(DType dtype, Shape shape, const Key& key)
    : dtype_(dtype), shape_(std::move(shape)), elements_(elementCount(shape_)),
      bytes_(checkedMul(elements_, bytesOf(dtype))), key_(key) {}

TensorPtr makeTensor(DType dtype, Shape shape, const Key& key, std::function<Reader(Job&)> prepare) {
    return std::make_shared<FunctionTensor>(dtype, std::move(shape), key, std::move(prepare));
}

TensorPtr memoryTensor(DType dtype, Shape shape, std::string bytes) {
    if (checkedMul(elementCount(shape), bytesOf(dtype)) != std::ssize(bytes)) {
        throw std::invalid_argument("A tensor's bytes do not match its shape.");
    }
    const Key key = makeKey("memory", dtype, shape, bytes);
    const auto held = std::make_shared<const std::string>(std::move(bytes));
    return makeTensor(dtype, std::move(shape), key, [held, size = bytesOf(dtype)](Job&) {
        return Reader{[held, size](Range range, std::byte* out) {
            std::memcpy(out, held->data() + range.first * size, static_cast<size_t>(range.count * size));
        }};
    });
}

TensorPtr unreadableTensor(DType dtype, const Shape& shape, std::string error) {
    return std::make_shared<UnreadableTensor>(dtype, shape, std::move(error));
}

std::string readAll(Job& job, const Tensor& tensor) {
    std::string bytes(static_cast<size_t>(tensor.bytes()), '\0');
    if (!bytes.empty()) {
        tensor.prepare(job).values({0, tensor.elements()}, reinterpret_cast<std::byte*>(bytes.data()));
    }
    return bytes;
}

void readDoubles(const Reader& reader, DType dtype, Range range, double* out) {
    const Scratch elements(range.count * bytesOf(dtype));
    reader.values(range, elements.data());
    elementType(dtype).toDoubles(elements.data(), range.count, out);
}

std::vector<int64_t> readIntegers(const Reader& reader, DType dtype, Range range) {
    std::vector<int64_t> integers(static_cast<size_t>(range.count));
    for (int64_t chunk = 0; chunk < chunkCount(range.count); ++chunk) {
        const Range part = chunkRange(range.count, chunk);
        const Scratch memory(part.count * int64_t{sizeof(double)});
        auto* numbers = memory.data<double>();
        readDoubles(reader, dtype, {range.first + part.first, part.count}, numbers);
        std::transform(numbers, numbers + part.count, integers.begin() + part.first, [](double number) {
            return std::abs(number) < 0x1p53 && number == std::trunc(number) ? static_cast<int64_t>(number) : -1;
        });
    }
    return integers;
}

std::vector<int64_t> readAllIntegers(Job& job, const Tensor& tensor) {
    return readIntegers(tensor.prepare(job), tensor.dtype(), {0, tensor.elements()});
}

} // namespace ws
