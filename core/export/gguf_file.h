#pragma once

#include "export/plan.h"

namespace ws {

/// Fills in the plan's one file and its placements, from a model that has GGUF's names, layout and keys.
void layOutGgufFile(ExportPlan& plan);

} // namespace ws
