#include "edit/evaluated.h"

#include "base/text.h"
#include "inference/calibration.h"

namespace ws {
namespace {

/// The path of the text that the step is calibrated on, if it runs the model.
std::optional<std::string> calibrationPathOf(const Edit& edit) {
    if (const auto* pruning = std::get_if<PruneStep>(&edit); pruning != nullptr && pruning->isWanda()) {
        return pruning->text;
    }
    const auto* narrowing = std::get_if<NarrowStep>(&edit);
    return narrowing != nullptr && !narrowing->byWeights ? std::optional(narrowing->text) : std::nullopt;
}

} // namespace

EditedModel modelToEvaluate(Job& job, const Model& source, Recipe recipe) {
    // Whoever loads kept masks multiplies them in again.
    recipe.keepsMasks = false;
    return applyRecipe(job, source, recipe, cpuBackend());
}

std::optional<std::string> calibrationWarning(const Recipe& recipe, std::string_view evaluationText) {
    for (const Step& step : recipe.steps) {
        const std::optional<std::string> path = calibrationPathOf(step.edit);
        if (!step.enabled || !path) {
            continue;
        }
        // A few words are part of many texts.
        constexpr size_t leastOverlap = 200;
        const std::string calibration = readCalibrationText(*path);
        const auto holds = [](std::string_view whole, std::string_view part) {
            return part.size() >= leastOverlap && contains(whole, part.substr(0, leastOverlap));
        };
        if (calibration == evaluationText || holds(calibration, evaluationText) || holds(evaluationText, calibration)) {
            return "The recipe is calibrated on the text that is being evaluated, which flatters the result; use "
                   "another text for one of the two.";
        }
    }
    return std::nullopt;
}

} // namespace ws
