#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// Opens a weight file, a model folder, a shard index, any one shard of a set, or "org/name" in the Hugging Face
/// cache. Only headers are read.
Checkpoint openCheckpoint(const fs::path& given);

} // namespace ws
