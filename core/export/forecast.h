#pragma once

// Quick estimates of a preview, for while a slider moves.

#include "export/preview.h"

namespace ws {

/// From the counts of magnitudes where a weight is only pruned, and else from samples. Empty if no value changes.
std::optional<Outcome> estimateOutcome(Job& job, const Model& source, const Model& edited);

/// What a pruning step would cost at each amount, with the steps before it.
struct PruningCurve {
    std::vector<double> amounts;
    std::vector<double> errors; ///< Relative to the norm of the pruned tensors
};

/// The last pruning step that has an amount, and is switched on.
std::optional<size_t> lastPruningStep(const Recipe& recipe);

/// The recipe up to that step, without its amount: all that the curve depends on. Empty if there is no such step.
Recipe curveRecipeOf(Recipe recipe);

/// Has no points where a step before the last changes values in another way than by pruning.
PruningCurve estimateCurve(Job& job, const Model& source, Recipe curveRecipe);

} // namespace ws
