#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// What to do about a checkpoint of which a part is missing or broken.
enum class OnDamage : uint8_t { Fail, ListTheRest };

/// Opens a weight file, a model folder, a shard index, any one file of a set, a training run or Ollama's manifest.
/// Only headers are read.
Checkpoint openCheckpoint(Job& job, const fs::path& path, OnDamage onDamage = OnDamage::Fail);

} // namespace ws
