#pragma once

// Which part of an importance matrix belongs to a weight.

#include "formats/gguf/importance_matrix.h"
#include "model/model.h"

namespace ws {

/// Fails if the matrix was made for another model. `path` names it in the error.
void requireMatrixFits(const ImportanceMatrix& matrix, const Model& model, const fs::path& path);

/// The entry of a weight of a GGUF, or else that of one with the same input. Null if there is none.
const ImportanceMatrix::Entry* findImportance(const ImportanceMatrix& matrix, const std::string& name);

/// As `packAsGgml` takes it, for a weight of this shape. The fewer tokens a row has seen, the nearer it is to even, so
/// that an expert is not fitted to a handful of them. Without an entry, all columns are equally important.
TensorPtr importanceOf(const ImportanceMatrix::Entry* entry, const Shape& shape);

} // namespace ws
