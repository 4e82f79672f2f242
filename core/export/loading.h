#pragma once

#include "export/plan.h"

namespace ws {

/// A line of Python or of the shell that loads an export.
struct LoadingLine {
    std::string runtime;
    std::string line;
};

/// The first is the usual way. Empty where no line would run it, as for a GGUF without a tokenizer.
std::vector<LoadingLine> loadingLines(const ExportPlan& plan, const fs::path& output);

/// A path as one word of a shell command.
std::string forShell(const fs::path& path);

} // namespace ws
