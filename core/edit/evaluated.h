#pragma once

#include "compute/device_request.h"
#include "edit/recipe.h"

namespace ws {

/// The model that an export of this recipe would hold, for running. Its weights are computed on the CPU, and
/// calibrated on `device`.
EditedModel modelToEvaluate(Job& job, const Model& source, Recipe recipe, const DeviceRequest& device);

/// Says so if a step of the recipe is calibrated on this text, which flatters the result.
std::optional<std::string> calibrationWarning(const Recipe& recipe, std::string_view evaluationText);

} // namespace ws
