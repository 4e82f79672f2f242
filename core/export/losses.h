#pragma once

#include "export/plan.h"

namespace ws {

/// Adds what the source holds and an export in safetensors or PyTorch's format does not.
void listLosses(ExportPlan& plan);

} // namespace ws
