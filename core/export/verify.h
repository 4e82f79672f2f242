#pragma once

#include "export/plan.h"

namespace ws {

/// Reopens the files that were written for `plan`, and fails unless they have its sizes, tensors, types and shapes, and
/// its bytes at both ends of each stored entry. Errors name `shownPath`.
void verifyExport(Job& job, const ExportPlan& plan, const std::vector<fs::path>& files, const fs::path& shownPath);

} // namespace ws
