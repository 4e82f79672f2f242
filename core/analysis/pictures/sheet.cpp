#include "analysis/pictures/sheet.h"

#include "analysis/statistics/reading.h"
#include "base/scratch.h"
#include "base/text.h"
#include "tensor/layout.h"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <numeric>

namespace ws {
namespace {

using Dimensions = std::vector<size_t>;

Shape pick(const Shape& numbers, const Dimensions& dimensions) {
    Shape picked(dimensions.size());
    std::ranges::transform(dimensions, picked.begin(), [&](size_t dimension) { return numbers[dimension]; });
    return picked;
}

int64_t positionOf(const Shape& shape, const Shape& index) {
    return std::inner_product(index.begin(), index.end(), rowMajorStrides(shape).begin(), int64_t{0});
}

Dimensions between(size_t first, size_t end) {
    Dimensions dimensions(end - first);
    std::iota(dimensions.begin(), dimensions.end(), first);
    return dimensions;
}

template <typename Number>
Number numberAt(const std::byte* bytes) {
    Number number{};
    std::memcpy(&number, bytes, sizeof number);
    return number;
}

template <typename Part>
std::string complexText(const std::byte* bytes) {
    return fmt::format("{}{:+}j", numberAt<Part>(bytes), numberAt<Part>(bytes + sizeof(Part)));
}

std::string elementText(DType dtype, const std::byte* bytes) {
    double value = 0;
    elementType(dtype).toDoubles(bytes, 1, &value);
    switch (dtype) {
    case DType::I64:
        return std::to_string(numberAt<int64_t>(bytes));
    case DType::U64:
        return std::to_string(numberAt<uint64_t>(bytes));
    case DType::C64:
        return complexText<float>(bytes);
    case DType::C128:
        return complexText<double>(bytes);
    default:
        return std::isnan(value)  ? "nan"
               : fitsFloat(dtype) ? fmt::format("{}", static_cast<float>(value))
                                  : fmt::format("{}", value);
    }
}

} // namespace

bool Unpadded::contains(const Shape& index) const {
    for (size_t dimension = 0; dimension < index.size(); ++dimension) {
        if (index[dimension] < first[dimension] || index[dimension] >= first[dimension] + size[dimension]) {
            return false;
        }
    }
    return true;
}

Sheet Sheet::flattened(const Shape& shape) {
    size_t split = 0;
    while (shape.size() - split > 2 && shape[split] == 1) {
        ++split;
    }
    split += shape.size() > 1 ? 1 : 0;
    return {shape, shape, between(0, split), between(split, shape.size()), Shape(shape.size())};
}

Sheet Sheet::kernels(const Shape& shape) {
    constexpr int64_t fewInputs = 4;
    const MatrixSize kernel{elementCount({shape.begin() + 2, shape.end() - 1}), shape.back()};
    // As many as divide the filters and keep the picture about twice as wide as it is high.
    int64_t filtersAcross = 1;
    const auto filters = static_cast<double>(shape[0]);
    const double most =
        std::sqrt(3 * filters * static_cast<double>(kernel.rows) / static_cast<double>(shape[1] * kernel.columns));
    for (int64_t count = 2; shape[1] <= fewInputs && static_cast<double>(count) <= most; ++count) {
        filtersAcross = shape[0] % count == 0 ? count : filtersAcross;
    }
    return {shape,        {shape[0] / filtersAcross, filtersAcross, shape[1], kernel.rows, kernel.columns},
            {0, 3},       {1, 2, 4},
            Shape(5),     kernel,
            filtersAcross};
}

Sheet Sheet::slice(const Shape& shape, size_t down, size_t across, Shape index) {
    index[down] = index[across] = 0;
    return {shape, shape, {down}, {across}, std::move(index)};
}

MatrixSize Sheet::size() const {
    return {elementCount(pick(grid, down)), elementCount(pick(grid, across))};
}

TensorPtr Sheet::of(const TensorPtr& tensor) const {
    if (tensor->elements() == 0) {
        return reshaped(tensor, {0, 0});
    }
    Dimensions running = down;
    running.insert(running.end(), across.begin(), across.end());
    const Shape lengths = pick(grid, running);
    const Shape strides = pick(rowMajorStrides(grid), running);
    const int64_t extent = stridedExtent(lengths, strides);
    const TensorPtr reach = extent == tensor->elements() ? tensor : sliced(tensor, positionOf(grid, fixed), {extent});
    return reshaped(stridedView(reach, lengths, strides), {size().rows, size().columns});
}

Shape Sheet::indexAt(Spot spot) const {
    Shape index = fixed;
    for (const auto& [dimensions, position] : {std::pair{&down, spot.row}, {&across, spot.column}}) {
        const Shape part = indexOfEntry(pick(grid, *dimensions), position);
        for (size_t each = 0; each < part.size(); ++each) {
            index[(*dimensions)[each]] = part[each];
        }
    }
    return indexOfEntry(shape, positionOf(grid, index));
}

Spot Sheet::spotOf(const Shape& index) const {
    const Shape place = indexOfEntry(grid, positionOf(shape, index));
    return {positionOf(pick(grid, down), pick(place, down)), positionOf(pick(grid, across), pick(place, across))};
}

Shape indexOfEntry(const Shape& shape, int64_t position) {
    Shape index(shape.size());
    for (size_t dimension = shape.size(); dimension-- > 0;) {
        const int64_t length = std::max<int64_t>(shape[dimension], 1);
        index[dimension] = position % length;
        position /= length;
    }
    return index;
}

std::string formatIndex(const Shape& index) {
    return fmt::format("[{}]", fmt::join(index, ", "));
}

std::optional<Shape> parseIndex(std::string_view text, const Shape& shape) {
    std::string spaced(text);
    std::ranges::replace_if(spaced, [](char character) { return contains("[](),", {&character, 1}); }, ' ');
    Shape index;
    for (const std::string& word : split(spaced, ' ')) {
        if (word.empty()) {
            continue;
        }
        const bool isFromEnd = word.starts_with('-');
        const std::optional<int64_t> number = parseSize(std::string_view(word).substr(isFromEnd ? 1 : 0));
        if (!number || index.size() == shape.size()) {
            return std::nullopt;
        }
        const int64_t length = shape[index.size()];
        index.push_back(isFromEnd ? length - *number : *number);
        if (index.back() < 0 || index.back() >= length) {
            return std::nullopt;
        }
    }
    return index.size() == shape.size() ? std::optional(index) : std::nullopt;
}

std::vector<std::string> entryTexts(Job& job, const Tensor& matrix, Region region) {
    const Reader reader = matrix.prepare(job);
    const int64_t size = bytesOf(matrix.dtype());
    const Scratch elements(region.columns.count * size);
    std::vector<std::string> texts;
    for (int64_t row = region.rows.first; row < region.rows.end() && region.columns.count > 0; ++row) {
        reader.values({row * asMatrix(matrix.shape()).columns + region.columns.first, region.columns.count},
                      elements.data());
        for (int64_t column = 0; column < region.columns.count; ++column) {
            texts.push_back(elementText(matrix.dtype(), elements.data() + column * size));
        }
    }
    return texts;
}

} // namespace ws
