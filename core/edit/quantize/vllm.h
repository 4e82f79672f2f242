#pragma once

// What vLLM needs of a compressed-tensors model, beyond what transformers does.

#include "edit/quantize/quantize_step.h"
#include "model/packed/linear_write.h"

namespace ws {

/// The type of each weight that is to be packed, by its index.
using LinearChoices = std::map<size_t, LinearType>;

/// Gives all weights of a layer that vLLM fuses the most precise type among them, or leaves them all whole if one is.
/// A layer stays mixed if that would overrule `--only` or a tensor's own type.
void unifyFusedLayers(Draft& draft, const QuantizeStep& step, LinearChoices& choices);

/// Adds the keys that vLLM reads, and that transformers assumes and so may not have saved.
void completeConfigForVllm(Model& model);

/// Whether it generates text and its family is described. Only such models have been tried with vLLM's loaders.
bool isKnownToVllm(const Model& model);

/// Why vLLM cannot load a model that it knows, as a clause. Empty if it can.
std::string vllmObstacle(const Model& model);

} // namespace ws
