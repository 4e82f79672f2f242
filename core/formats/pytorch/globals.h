#pragma once

#include "formats/checkpoint.h"
#include "formats/pytorch/pickle.h"

namespace ws {

/// Names the functions and classes, beyond those of ordinary checkpoints, that loading the pickles would import: in a
/// warning, and as the container's `imports`.
void warnOfUnusualGlobals(const std::vector<const Pickle*>& pickles, const fs::path& path, Container& container);

} // namespace ws
