#pragma once

// vLLM joins some linear layers into one, which has a single quantization scheme.

#include "model/model.h"

namespace ws {

struct FusedLayer {
    std::string name;            ///< vLLM's, under the file's prefixes
    std::vector<size_t> weights; ///< At least two, as indices into the model
    bool isExperts = false;
};

/// Those of the main model: Q, K and V, gate and up, all separate experts of a layer, and what the description adds.
std::vector<FusedLayer> fusedLayers(const Model& model);

/// The names of those whose weights differ in type. vLLM loads no model that has one.
std::vector<std::string> mixedFusedLayers(const Model& model);

} // namespace ws
