#pragma once

#include "compute/loader.h"
#include "edit/recipe.h"

namespace ws {

/// `auto` looks for a GPU only where the recipe quantizes: the other steps are bound by reading.
BackendPtr backendFor(const Job& job, const Recipe& recipe, const DeviceRequest& device);

} // namespace ws
