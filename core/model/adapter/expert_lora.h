#pragma once

// PEFT adapts a stack of experts with one A and one B, which hold the factors of all of them. transformers stacks the
// experts in memory, with gate and up joined, however the base's file has them.

#include "model/adapter/lora_contents.h"

namespace ws {

/// The merged values of each of the base's weights that these modules change, by position.
std::map<size_t, TensorPtr> mergedExperts(const Model& adapter, const Model& base,
                                          const std::vector<LoraModule>& stacks, const LoraConfig& config);

} // namespace ws
