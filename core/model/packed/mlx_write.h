#pragma once

// Writes the usual mode of the layout that packed/mlx.cpp reads.

#include "model/model.h"

namespace ws {

/// `weight` is an unpacked matrix whose rows are whole groups.
void packAsMlx(Weight& weight, int bits, int64_t group);

/// The config's `quantization`, for a model with such weights.
Json mlxQuantizationConfig(const Model& model);

} // namespace ws
