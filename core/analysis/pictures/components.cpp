#include "analysis/pictures/components.h"

#include <numeric>

namespace ws {

std::vector<Spot> ComponentLayout::boundariesIn(const Sheet& sheet) const {
    std::vector<Spot> boundaries;
    const int64_t elements = elementCount(sheet.shape);
    int64_t position = 0;
    for (size_t component = 0; component < shapes.size() && elements > 0 && !sheet.shape.empty(); ++component) {
        position += isDense ? elements / sheet.shape.front() : elementCount(shapes[component]);
        const Spot spot = position < elements ? sheet.spotOf(indexOfEntry(sheet.shape, position)) : Spot();
        if (spot != Spot()) {
            boundaries.push_back(spot);
        }
    }
    return boundaries;
}

bool ComponentLayout::isPadding(const Shape& index) const {
    if (!isDense || index.empty()) {
        return false;
    }
    if (index.front() >= std::ssize(shapes)) {
        return true;
    }
    const Shape& shape = shapes[static_cast<size_t>(index.front())];
    return !std::equal(index.begin() + 1, index.end(), shape.begin(), shape.end(), std::less());
}

Sheet stackedRows(const Shape& shape) {
    std::vector<size_t> down(shape.size() - 1);
    std::iota(down.begin(), down.end(), 0);
    return {shape, shape, down, {down.size()}, Shape(shape.size())};
}

} // namespace ws
