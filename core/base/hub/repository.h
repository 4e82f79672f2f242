#pragma once

// Models on the Hub, at paths of the form hf://ORG/NAME[@REVISION][/FILE]. A repository is listed when a path in it is
// first used, and stays at that commit for as long as the program runs.

#include "base/file.h"

#include <functional>

namespace ws {

inline bool isHubAddress(const fs::path& path) {
    return path.native().starts_with("hf://");
}

/// `not_found` also for a path that is too short to name a repository.
fs::file_type hubFileType(const fs::path& path);
std::vector<std::string> hubFolderNames(const fs::path& folder);
std::unique_ptr<const ByteSource> openHubFile(const fs::path& path);

/// Fetches the first bytes of those that are on the Hub, several at a time, since a large model has hundreds of shards.
void prefetchHeaders(const std::vector<fs::path>& paths);

} // namespace ws
