#pragma once

// What a path leads to. One that is absent or unreadable is never an error.

#include "base/file.h"

namespace ws {

bool isFile(const fs::path& path);
bool isFolder(const fs::path& path);
/// With links followed, or as it is if they lead nowhere.
fs::path realPath(const fs::path& path);

} // namespace ws
