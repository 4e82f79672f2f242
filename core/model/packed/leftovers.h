#pragma once

// What no known scheme has taken may still be quantized. These tests find it, so that it is never shown as plain values
// or counted as exact.

#include "model/packed/pool.h"

namespace ws {

/// Whether a tensor may hold codes: a matrix of 8-bit floats or narrow integers, not named as a mask or an index.
bool mayHoldCodes(const StoredTensor& tensor);

/// Whether such a tensor may hold more or fewer parameters than it has elements.
bool mayBePacked(const StoredTensor& tensor);

/// The last part of the name of a tensor that is left beside this weight, and may change its meaning. Empty if none.
std::string_view unknownPartOf(const TensorPool& pool, const std::string& weight);

/// The last part of a name that shows `tensor` to be of a scheme that is not known, or of a weight that is not there.
/// Empty if nothing does.
std::string_view signOfUnknownScheme(const TensorPool& pool, const StoredTensor& tensor);

} // namespace ws
