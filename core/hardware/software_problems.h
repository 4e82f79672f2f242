#pragma once

// Problems that would keep other programs, such as torch, from using a GPU. With no GPU there is nothing to report.

#include "hardware/bitsandbytes.h"
#include "hardware/libraries.h"

namespace ws {

/// Only copies that would really be loaded count. Others that lie side by side do no harm.
std::vector<Problem> libraryConflicts(const std::vector<Library>& libraries, const NvidiaDriver& driver);

std::vector<Problem> pythonProblems(const PythonEnvironment& environment, const LoaderPaths& loader,
                                    const NvidiaDriver& driver);

} // namespace ws
