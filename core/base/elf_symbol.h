#pragma once

#include "base/file.h"

#include <optional>

namespace ws {

/// Where in a 64-bit shared library the data of an exported symbol starts. Nothing is loaded. Empty if it has none.
std::optional<int64_t> offsetOfSymbol(const FileRegion& library, std::string_view name);

} // namespace ws
