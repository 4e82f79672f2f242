#pragma once

// Tests of paths. A path that is absent or unreadable is never an error.

#include "base/file.h"

namespace ws {

bool isFile(const fs::path& path);
bool isFolder(const fs::path& path);
/// The path with its links resolved, or unchanged if that fails.
fs::path realPath(const fs::path& path);

} // namespace ws
