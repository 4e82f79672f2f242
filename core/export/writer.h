#pragma once

#include "export/preview.h"

namespace ws {

/// Carries out a plan, and checks the files against it. Whatever happens, `output` is afterwards as it was, or the
/// whole export.
Outcome writeExport(Job& job, const Model& source, const ExportPlan& plan, const fs::path& output, bool replace);

/// Writes a weight's decoded values as .npy: float32 for float and packed types up to 32 bits, else its own type.
void dumpWeight(Job& job, const Model& model, const Weight& weight, const fs::path& output, bool replace);

} // namespace ws
