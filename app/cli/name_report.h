#pragma once

// The part of an edit's report that says what its steps dropped and renamed.

#include "edit/recipe.h"

namespace ws::cli {

std::vector<std::string> droppedNames(const EditedModel& edited);
Json renamedJson(const EditedModel& edited);
/// A line for each kind of change, or nothing.
std::string nameChangesText(const EditedModel& edited);

} // namespace ws::cli
