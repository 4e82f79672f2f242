#pragma once

// What helps to choose a pruning: the methods that apply, and what a step would remove.

#include "edit/recipe.h"

namespace ws {

/// The methods of narrowing that the model's structure allows, the best first.
std::vector<NarrowStep::Method> narrowingMethodsFor(Job& job, const Model& source);

/// A quarter, by the best method that applies. It narrows where the model can be run on the data, and else zeroes
/// single weights, since narrowing without a run ruins a model.
Edit bestPruning(Job& job, const Model& source, const CalibrationSettings& calibration);

/// The units of one MLP, layer or expert.
struct RankedRow {
    std::string name;
    int64_t span = 1;                ///< How many of the model's own indices a unit is
    std::vector<float> importance{}; ///< For each unit
    std::vector<bool> goes{};

    /// As a step's choices by hand name it.
    std::string unitName(size_t unit) const;
};

struct RankedModel {
    std::string noun; ///< For one unit
    std::vector<RankedRow> rows{};
    /// The share of a row's output that is lost with its units, on average. Empty if the model was not run.
    std::optional<double> lostShare{};
    std::vector<std::string> warnings{};
};

/// For the narrowing step at this place in the recipe. Only the first call for a method and its data runs the model.
RankedModel rankUnits(Job& job, const Model& source, const Recipe& recipe, size_t step, const BackendPtr& backend);

} // namespace ws
