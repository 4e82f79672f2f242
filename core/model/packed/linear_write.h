#pragma once

// Writes the layouts that packed/scaled.cpp and packed/llm_int8.cpp read.

#include "compute/backend_ptr.h"
#include "compute/linear_codes.h"
#include "model/model.h"

namespace ws {

struct LinearSettings {
    LinearType type;
    /// For Int4 and Int8, a multiple of 8 that divides the rows. The others have a scale for each row, and 0 here.
    int64_t groupSize = 0;
    /// What the model computes in, which compressed-tensors' scales must be. Empty for the weight's own type.
    std::optional<DType> modelType{};
};

/// As `Packing::type` has it.
std::string_view packedName(LinearType type);

/// Packs `weight`, which is unpacked and laid out as outputs by inputs.
void packAsLinear(Weight& weight, const LinearSettings& settings, BackendPtr backend);

} // namespace ws
