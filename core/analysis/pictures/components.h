#pragma once

// Where the components of a nested tensor lie in a picture of it.

#include "analysis/pictures/sheet.h"

namespace ws {

struct ComponentLayout {
    std::vector<Shape> shapes{}; ///< Empty for a tensor that never was nested
    bool isDense = false;        ///< They are stacked along the first dimension and padded, and not end to end

    /// The first entry of each component but the first, as far as the sheet shows more than one.
    std::vector<Spot> boundariesIn(const Sheet& sheet) const;
    /// Whether an entry of the dense tensor lies beyond its component.
    bool isPadding(const Shape& index) const;
};

/// All dimensions but the last run down, so that the matrices of a stack stand one below another.
Sheet stackedRows(const Shape& shape);

} // namespace ws
