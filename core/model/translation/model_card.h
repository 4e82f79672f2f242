#pragma once

#include "base/json.h"

namespace ws {

/// The YAML at the start of a folder's README.md, as texts and lists of texts. An empty object if there is none, or it
/// is not valid.
Json readModelCard(const std::filesystem::path& folder);

} // namespace ws
