#pragma once

// Tests of paths, on disk or on the Hub. A path that is absent or unreadable is never an error, but a Hub that cannot
// be reached is.

#include "base/file.h"

namespace ws {

bool isFile(const fs::path& path);
bool isFolder(const fs::path& path);
/// True for a link that leads nowhere too.
bool isTaken(const fs::path& path);
/// True for a link that leads nowhere too.
bool isMissing(const fs::path& path);
/// In no order, with the hidden ones. Sets `error` if the folder cannot be listed.
std::vector<std::string> listFolder(const fs::path& folder, std::error_code& error);

/// The path with its links resolved, or unchanged if that fails.
fs::path realPath(const fs::path& path);
/// The same from any working folder.
fs::path wholePath(const fs::path& path);

} // namespace ws
