#pragma once

// A sentence-transformers folder lists its modules in modules.json. Those after the transformer, such as Dense, keep
// their weights in subfolders.

#include "formats/checkpoint.h"

namespace ws {

/// Adds those weights, each named as "2_Dense.linear.weight" is, and notes the subfolders in `Container::stages`.
void readStages(Job& job, const fs::path& folder, Checkpoint& checkpoint);

/// The subfolder that holds the tensor of this name. Empty for a tensor of the main weights.
std::string_view stageOf(const Container& container, std::string_view name);

} // namespace ws
