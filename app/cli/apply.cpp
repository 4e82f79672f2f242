#include "editing.h"

#include "edit/recipe_file.h"

namespace ws::cli {
namespace {

void apply(Job& job, const Arguments& arguments) {
    const RecipeFile file = loadRecipe(arguments.text("--recipe"));
    runRecipe(job, arguments, file.recipe, file.origin);
}

} // namespace

Command applyCommand() {
    return {"apply", "Carry out a saved recipe", "apply distilbert/distilgpt2 -o edited --recipe recipe.json",
            editingOptions(
                {{"--recipe", "FILE", "A recipe from the window or from --save-recipe", Option::Count::Required}}),
            apply};
}

} // namespace ws::cli
