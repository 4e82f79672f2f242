#pragma once

#include "tensor/tensor.h"

namespace ws {

/// LoRA's change to one weight. Dimensions after a factor's first count as one.
struct LowRankUpdate {
    TensorPtr a; ///< Rank by inputs
    TensorPtr b; ///< Outputs by rank
    double scale = 1;
    bool isTransposed = false; ///< The weight is inputs by outputs
    TensorPtr magnitudes{};    ///< DoRA's length for each output. Null without DoRA.
};

/// `weight` + scale·B·A as float32. The caller has checked that the shapes fit and are not empty.
TensorPtr withUpdate(const TensorPtr& weight, const LowRankUpdate& update);

} // namespace ws
