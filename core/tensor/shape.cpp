#include "tensor/shape.h"

#include "base/checked.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace ws {

int64_t elementCount(const Shape& shape) {
    int64_t count = 1;
    for (const int64_t length : shape) {
        count = checkedMul(count, std::max<int64_t>(length, 1));
    }
    return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Shape rowMajorStrides(const Shape& shape) {
    Shape strides(shape.size(), 1);
    for (size_t dim = shape.size(); dim-- > 1;) {
        strides[dim - 1] = checkedMul(strides[dim], shape[dim]);
    }
    return strides;
}

std::string formatShape(const Shape& shape) {
    return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, " × "));
}

MatrixSize asMatrix(const Shape& shape) {
    // Leading dimensions of one say nothing about the layout.
    auto first = shape.begin();
    while (shape.end() - first > 2 && *first == 1) {
        ++first;
    }
    if (shape.end() - first < 2) {
        return {1, elementCount(shape)};
    }
    return {*first, elementCount({first + 1, shape.end()})};
}

} // namespace ws
