#pragma once

// One HTML file about a model, which needs no network and holds no script.

#include "study/experiments/experiment_comparison.h"

namespace ws {

struct UnevaluatedRecipe {
    std::string name;
    Recipe recipe;
    std::string reason;
};

struct ReportContents {
    ModelPtr model;
    std::vector<ExperimentComparison> comparisons{};
    std::vector<UnevaluatedRecipe> recipes{};
    /// The model's own figures, where it was run without a recipe.
    std::optional<Baseline> original{};
    bool readsValues = true;   ///< For the health checks and the plot by depth
    bool showsPrivate = false; ///< Local paths, the names of data, and the start of a text
};

std::string reportHtml(Job& job, const ReportContents& contents);

} // namespace ws
