#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// Where `path` will lead once its missing folders are made: absolute, and without links or "..".
fs::path resolvedPath(const fs::path& path);

/// Fails if writing `output` would replace a file of the source, or a folder that holds one.
void requireApartFromSource(const Container& source, const fs::path& output);

/// The same for what else is read: texts, recipes, and other models by their paths.
void requireApartFromInputs(const std::vector<fs::path>& inputs, const fs::path& output);

/// Whether `output` would be loaded instead of the source's weights, from the source's own folder.
bool wouldShadowSource(const Container& source, const fs::path& output);

void requireFreeSpace(const fs::path& output, int64_t bytes);

} // namespace ws
