#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// Opens a weight file, a model folder, a shard index or any one shard of a set. Only headers are read.
Checkpoint openCheckpoint(const fs::path& path);

} // namespace ws
