#pragma once

// Excludes from a recipe the parts of a model whose editing changes its output most.

#include "edit/recipe.h"
#include "inference/evaluation/sensitivity.h"

#include <span>

namespace ws {

/// Positions in `parts`, from the highest mean divergence down. One that is not a number comes first.
std::vector<size_t> worstFirst(std::span<const PartDamage> parts);

struct Spared {
    Recipe recipe;
    /// One for each step that cannot skip tensors, and so still edits the parts.
    std::vector<std::string> warnings{};
};

/// Skips the parts' weights in every step that selects them. A step that would be left with none is switched off. It
/// reads no values.
Spared spareParts(Job& job, const Model& source, const Recipe& recipe, std::span<const PartDamage> parts);

} // namespace ws
