#pragma once

// What the commands that write a model share: each only makes a recipe.

#include "command.h"

#include "edit/recipe_file.h"

namespace ws::cli {

/// The command's own options between the ones that all editing commands take.
Options editingOptions(const Options& own);
/// The same, with --only and --skip.
Options selectingOptions(Options own);

inline const Option calibrationTextOption{"--text", "FILE", "A text to calibrate on, beside the model's own"};
inline const Option textOnlyOption{"--text-only", "", "Calibrate on that text alone"};
inline const Option calibrationContextOption{"--context", "N", "Tokens in each window of that text (default: 512)"};
inline const Option calibrationTableOption{"--table", "FILE",
                                           "Texts to calibrate a classifier or an embedding model on"};
inline const Option calibrationImagesOption{"--images", "DIR", "Pictures to calibrate on"};

CalibrationSettings calibrationFrom(const Arguments& arguments);
Selection selectionFrom(const Arguments& arguments);

/// Previews or exports, and reports.
void runRecipe(Job& job, const Arguments& arguments, Recipe recipe, const std::optional<RecipeOrigin>& origin = {});

} // namespace ws::cli
