#include "edit/evaluated.h"

#include "base/text.h"
#include "compute/loader.h"
#include "tokenizer/texts.h"

namespace ws {

EditedModel modelToEvaluate(Job& job, const Model& source, Recipe recipe, const DeviceRequest& device) {
    // Whoever loads kept masks multiplies them in again.
    recipe.keepsMasks = false;
    return applyRecipe(job, source, recipe, previewBackend(device));
}

std::optional<std::string> calibrationWarning(const Recipe& recipe, std::string_view evaluationText) {
    for (const Step& step : recipe.steps) {
        const CalibrationSettings* settings = step.calibration();
        if (settings == nullptr || settings->text.empty()) {
            continue;
        }
        // A few words are part of many texts.
        constexpr size_t leastOverlap = 200;
        const std::string calibration = readProse(settings->text);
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
