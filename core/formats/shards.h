#pragma once

// A model in several files, each of which holds whole tensors.

#include "base/paths.h"
#include "formats/checkpoint.h"

namespace ws {

/// Reads the shards that the index names.
void readIndexedShards(Job& job, const fs::path& indexPath, Checkpoint& checkpoint);

/// The name of the index that lists each shard of a folder.
std::map<std::string, std::string> indexesByShard(const fs::path& folder);

/// The first file of a whole numbered set beside the index, of its format, that it does not list. Empty if there is
/// none.
std::string wholeSetBeside(const fs::path& indexPath);

/// If `checkpoint` holds one shard that no index lists, adds the others by their numbers, or else warns.
void completeNumberedSet(Job& job, Checkpoint& checkpoint);

void noteMissingShards(Container& container, const fs::path& namedBy, const std::vector<std::string>& names);

} // namespace ws
