#pragma once

// torch.distributed.checkpoint writes a pickle that cuts each tensor into chunks, and files in which each chunk is a
// whole torch.save file of its own.

#include "formats/checkpoint.h"

namespace ws {

inline constexpr const char* distributedMetadataName = ".metadata";

/// Reads only the metadata. A chunk's own header is read when its values are.
void readDistributed(const fs::path& metadataPath, Checkpoint& checkpoint);

} // namespace ws
