#pragma once

// ComfyUI-GGUF stores a tensor whose rows are not whole blocks, or that has more dimensions than ggml, under another
// shape, and keeps the real one in a key.

#include "formats/checkpoint.h"

namespace ws {

std::string originalShapeKey(std::string_view tensor);

/// Gives each tensor that has such a key its real shape.
void restoreOriginalShapes(Checkpoint& checkpoint);

} // namespace ws
