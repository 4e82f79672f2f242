#pragma once

#include "edit/recipe.h"

namespace ws {

struct WrittenImportance {
    int64_t tensors = 0;
    int64_t tokens = 0;
    std::string hash; ///< Of the data
    std::string summary;
    std::vector<std::string> warnings;
};

/// Writes the importance matrix of the GGUF that the recipe's steps, but for quantization, would give.
WrittenImportance exportImportance(Job& job, const Model& source, Recipe recipe, const CalibrationSettings& settings,
                                   const std::string& device, const fs::path& output, bool replace);

} // namespace ws
