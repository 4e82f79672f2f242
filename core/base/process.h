#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ws {

/// For variables whose empty value means something, as CUDA_VISIBLE_DEVICES's does.
std::optional<std::string> variableIfSet(const char* name);

/// Where a library that this process has already loaded came from, or empty. It loads nothing.
std::filesystem::path loadedLibraryPath(const char* soname);

} // namespace ws
