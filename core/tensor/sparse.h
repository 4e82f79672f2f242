#pragma once

#include "tensor/tensor.h"

namespace ws {

/// A sparse tensor in one of PyTorch's layouts, with any batch and dense dimensions.
struct SparseParts {
    Shape shape;
    TensorPtr values;
    /// For coordinates, a row for each sparse dimension. Otherwise the index that is not compressed.
    TensorPtr indices;
    /// Where each row's entries start. Null for coordinates.
    TensorPtr starts{};
    bool byColumn = false; ///< Columns are compressed, not rows
    bool blocks = false;   ///< An entry is a block of values
};

/// The dense values, with repeated coordinates summed. Null if the parts' shapes do not fit together; an index out of
/// range gives `badIndex` as an error on reading.
TensorPtr denseTensor(const SparseParts& parts, std::string badIndex);

} // namespace ws
