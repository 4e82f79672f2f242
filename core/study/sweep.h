#pragma once

// Evaluates a series of recipes that differ in one setting, to help choose that setting.

#include "edit/recipe.h"
#include "inference/evaluation/evaluate_examples.h"

namespace ws {

enum class SweepAxis : uint8_t {
    Sparsity, ///< The amount of the last pruning step that has one, or else of a new L1 step
    Size,     ///< The main quantization types
};

struct SweepPoint {
    std::string label; ///< "40%" or "Q4_K_M"
    Recipe recipe;
    double amount = 0;     ///< From 0 to 1, along sparsity
    std::string refusal{}; ///< Why the model cannot take the recipe, in which case there are no figures
    int64_t bytes = 0;     ///< Of the export's weight files
    Damage damage{};
};

struct Sweep {
    SweepAxis axis = SweepAxis::Sparsity;
    Baseline original{};
    size_t pointCount = 0;
    std::vector<SweepPoint> points{}; ///< The first of `sweepPoints`, until it is done
    RunReport run{};                  ///< Of the last point, with the warnings of all
};

/// What a sweep of this recipe would measure, without figures. Each point keeps the recipe's other steps.
std::vector<SweepPoint> sweepPoints(const Recipe& recipe, SweepAxis axis);

/// `onProgress`, if given, sees the result once the original is measured, and after each point. `previewed` stands
/// in for the recipe's target along sparsity, since names depend on it. The points keep the recipe's own.
Sweep measureSweep(Job& job, const Model& source, const Recipe& recipe, SweepAxis axis, std::string_view text,
                   const RunSettings& settings, const std::function<void(const Sweep&)>& onProgress = nullptr,
                   std::optional<Target> previewed = std::nullopt);
/// The same for a classifier or an embedding model.
Sweep measureSweep(Job& job, const Model& source, const Recipe& recipe, SweepAxis axis, const Examples& examples,
                   const RunSettings& settings, const std::function<void(const Sweep&)>& onProgress = nullptr,
                   std::optional<Target> previewed = std::nullopt);

/// Whether a sweep that was made from `swept` also holds for `recipe`, as it does after choosing one of its points.
bool isSameSweep(const Recipe& swept, const Recipe& recipe, SweepAxis axis);

} // namespace ws
