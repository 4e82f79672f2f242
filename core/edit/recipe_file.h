#pragma once

#include "edit/recipe.h"

namespace ws {

/// The model that a recipe was made for.
struct RecipeOrigin {
    std::string name;
    int64_t parameters = 0;
    std::string path{}; ///< Only in a backup, since recipes are passed on

    static RecipeOrigin of(const Model& model);

    /// A warning if `model` is another model, or else empty. Other checkpoints of one model are not another.
    std::string doubtAbout(const Model& model) const;
};

struct RecipeFile {
    Recipe recipe;
    std::optional<RecipeOrigin> origin{}; ///< Empty in one that was written by hand
};

std::string recipeText(const RecipeFile& file);

/// `path` names the text in errors.
RecipeFile parseRecipe(std::string_view text, const fs::path& path);
/// Also takes steps whose settings are not valid yet.
RecipeFile parseUnfinishedRecipe(std::string_view text, const fs::path& path);

RecipeFile loadRecipe(const fs::path& path);
/// Writes nothing unless it would open again, at least as an unfinished recipe.
void saveRecipe(const RecipeFile& file, const fs::path& path, bool replace);

} // namespace ws
