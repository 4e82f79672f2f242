#pragma once

#include "export/plan.h"

namespace ws {

/// A line of Python or of the shell that loads an export.
struct LoadingLine {
    std::string runtime;
    std::string line;
};

/// The first is the usual way. Empty where no line would give the edited model, as for a GGUF without a tokenizer.
std::vector<LoadingLine> loadingLines(const ExportPlan& plan, const fs::path& output);

std::string quotedForPython(const fs::path& path);
std::string quotedForShell(const fs::path& path);

} // namespace ws
