#pragma once

// Writes compressed-tensors' NVFP4, which packed/float4.cpp reads.

#include "model/model.h"

namespace ws {

/// What the scales of groups are stored times. It leaves room for a group to make its largest value 4 and not 6.
float nvfp4GlobalScale(double largestMagnitude);

/// `weight` is an unpacked matrix whose rows are whole groups. `globalScale` is one float32.
void packAsNvfp4(Weight& weight, const TensorPtr& globalScale);

} // namespace ws
