#pragma once

// What in a model's folder is the weights, and what travels with them.

#include "formats/checkpoint.h"

namespace ws {

/// The weight file or index that stands for a folder. Where it holds several sets, a warning says which counts.
/// `openedBy` is the config that was named instead of the folder, if one was.
fs::path chooseWeights(const fs::path& folder, std::string_view openedBy, Container& container);

/// Whether a folder that held both would be opened by the first.
bool isPreferredOver(const std::string& name, const std::string& other);

void findSideFiles(const fs::path& folder, const fs::path& weights, Container& container);

} // namespace ws
