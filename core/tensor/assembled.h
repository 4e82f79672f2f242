#pragma once

#include "tensor/tensor.h"

namespace ws {

/// A box within a larger tensor.
struct Piece {
    Shape offsets;
    TensorPtr values;
};

/// Whether the pieces lie within `shape` and cover each of its elements exactly once.
bool piecesTile(const Shape& shape, const std::vector<Piece>& pieces);

/// The tensor that the pieces tile. They all have the type `dtype`.
TensorPtr assembledTensor(DType dtype, const Shape& shape, std::vector<Piece> pieces);

/// `parts`, of which there is at least one, agree in type and in every other dimension.
TensorPtr concatenated(const std::vector<TensorPtr>& parts, size_t dimension);

} // namespace ws
