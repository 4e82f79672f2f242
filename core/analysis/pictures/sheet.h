#pragma once

#include "tensor/tensor.h"

#include <optional>

namespace ws {

/// A part of a tensor seen as a matrix.
struct Region {
    Range rows;
    Range columns;
};

struct Spot {
    int64_t row = 0;
    int64_t column = 0;

    bool operator==(const Spot&) const = default;
};

/// Where a padded tensor holds what it had before.
struct Unpadded {
    Shape first;
    Shape size;

    bool contains(const Shape& index) const;
};

/// A way to lay a tensor out as a matrix. Some dimensions run down, some run across, and the rest are held fixed.
struct Sheet {
    Shape shape;
    Shape grid;               ///< The shape that the rest refers to. It may split the first dimension in two.
    std::vector<size_t> down; ///< Outermost first
    std::vector<size_t> across;
    Shape fixed; ///< An index for each dimension, zero for those that run
    MatrixSize kernel{1, 1};
    int64_t filtersAcross = 1;

    /// The first dimension by all the others, as `asMatrix` has it.
    static Sheet flattened(const Shape& shape);
    /// For three or more dimensions: a small picture of each kernel, with filters down and inputs across. Filters
    /// with few inputs stand several in a row.
    static Sheet kernels(const Shape& shape);
    static Sheet slice(const Shape& shape, size_t down, size_t across, Shape index);

    MatrixSize size() const;
    bool showsKernels() const { return kernel.rows * kernel.columns > 1; }
    /// `tensor` has the sheet's shape.
    TensorPtr of(const TensorPtr& tensor) const;

    Shape indexAt(Spot spot) const;
    /// Where `index` is, or would be in the slice that holds it.
    Spot spotOf(const Shape& index) const;

    bool operator==(const Sheet& other) const {
        return std::tie(shape, grid, down, across, fixed) ==
               std::tie(other.shape, other.grid, other.down, other.across, other.fixed);
    }
};

/// The index of the `position`th entry in row-major order.
Shape indexOfEntry(const Shape& shape, int64_t position);
/// "[3, 5]"
std::string formatIndex(const Shape& index);
/// Takes "3, 5", "[3][5]" and the like, with negative numbers counting from the end. Empty unless it is in `shape`.
std::optional<Shape> parseIndex(std::string_view text, const Shape& shape);

/// The entries of a small region within a matrix, row by row, each in the fewest digits that give it back exactly.
std::vector<std::string> entryTexts(Job& job, const Tensor& matrix, Region region);

} // namespace ws
