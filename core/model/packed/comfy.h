#pragma once

// ComfyUI describes each quantized layer in JSON: in a tensor of bytes named `comfy_quant`, or in a table in the file's
// metadata.

#include "model/model.h"
#include "model/packed/pool.h"

namespace ws {

struct ComfyLayer {
    int64_t rotationGroup = 0; ///< 0 if it is not rotated
    /// The name of its quantization, if the description is not understood.
    std::string foreign{};
    std::string format{};
};

/// By the name of the weight.
std::map<std::string, ComfyLayer> readComfyLayers(Job& job, const TensorPool& pool, const Container& container);

/// Makes the metadata's table describe the weights that are still packed, under their present names.
void updateComfyTable(Model& model);

} // namespace ws
