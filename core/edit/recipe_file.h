#pragma once

#include "edit/recipe.h"

namespace ws {

std::string recipeText(const Recipe& recipe);

/// `path` names the text in errors.
Recipe parseRecipe(std::string_view text, const fs::path& path);

Recipe loadRecipe(const fs::path& path);

} // namespace ws
