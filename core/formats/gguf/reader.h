#pragma once

// A GGUF file is a table of keys and values, a table of tensors, and their bytes, each at a multiple of the alignment.

#include "formats/checkpoint.h"

namespace ws {

bool isGguf(std::string_view firstBytes);
void readGguf(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);

/// If `checkpoint` holds one part of a split set, makes it the whole set.
void completeGgufSet(Job& job, Checkpoint& checkpoint);

/// Null if there is no such key.
const Json* ggufValue(const Container& container, std::string_view key);

} // namespace ws
