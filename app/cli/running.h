#pragma once

// What `eval` and `generate` share.

#include "command.h"

#include "edit/recipe.h"
#include "inference/settings.h"

namespace ws::cli {

Options runningOptions(const Options& own);
RunSettings runSettingsFrom(const Arguments& arguments);

/// The model after the recipe, whose warnings are logged.
Model editedBy(Job& job, const Model& source, const Recipe& recipe, const Arguments& arguments);

/// Adds the report's fields to a result.
void addRunJson(const RunReport& report, Json& result);
std::string runText(const RunReport& report);

} // namespace ws::cli
