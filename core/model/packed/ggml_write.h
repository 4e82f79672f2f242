#pragma once

#include "compute/backend_ptr.h"
#include "compute/ggml_types.h"
#include "model/model.h"

namespace ws {

/// Makes `weight`, which is unpacked and has rows of whole blocks, one of a block type that has an encoder. Its one
/// part has the weight's name and is bytes, with the last dimension counting those of a row.
///
/// `importance`, if given, says how much an error in each column counts. It is float32, finite and not below zero, with
/// one row, or one for each matrix of a stack. It is prepared only when the weight is.
void packAsGgml(Weight& weight, const GgmlType& type, BackendPtr backend, const TensorPtr& importance = nullptr);

} // namespace ws
