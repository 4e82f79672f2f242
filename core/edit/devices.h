#pragma once

#include "compute/loader.h"
#include "edit/recipe.h"

namespace ws {

/// Only quantization and magnitude pruning have GPU kernels, so for other recipes no GPU is looked for unless it is
/// demanded.
BackendPtr backendFor(const Job& job, const Recipe& recipe, const DeviceRequest& device);

} // namespace ws
