#pragma once

// What the commands that write a model share: each only makes a recipe.

#include "command.h"

#include "edit/recipe_file.h"

namespace ws::cli {

/// The command's own options between the ones that all editing commands take.
Options editingOptions(const Options& own);
/// The same, with --only and --skip.
Options selectingOptions(Options own);

Selection selectionFrom(const Arguments& arguments);

/// Previews or exports, and reports.
void runRecipe(Job& job, const Arguments& arguments, Recipe recipe, const std::optional<RecipeOrigin>& origin = {});

} // namespace ws::cli
