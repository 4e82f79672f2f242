#pragma once

// NVFP4 has a scale for a whole matrix, which ggml's blocks cannot hold. llama.cpp keeps it in a tensor beside the
// weight, and multiplies each product by it.

#include "formats/checkpoint.h"

namespace ws {

inline constexpr std::array<std::string_view, 2> ggufScaleLeaves{"scale", "input_scale"};

/// Gives such weights their scaled values, and makes buffers of the scales.
void applyTensorScales(Checkpoint& checkpoint);

} // namespace ws
