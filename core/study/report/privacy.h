#pragma once

// Takes a person's paths and values out of what a report prints.

#include "edit/recipe.h"

namespace ws {

/// Its files, and the values that it sets as metadata, are replaced by a placeholder.
Recipe withoutPrivateParts(Recipe recipe);

/// Of a message about the model, or about one of these other files, only the last part of each path stays.
std::string withoutFolders(std::string message, const Model& model, const std::vector<fs::path>& others);

} // namespace ws
