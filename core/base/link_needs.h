#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ws {

/// A shared library's dependencies and search paths. $ORIGIN is replaced by its folder.
struct LinkNeeds {
    std::vector<std::string> libraries;
    std::vector<std::filesystem::path> rpath;   ///< Searched before LD_LIBRARY_PATH, unless there is a `runpath`
    std::vector<std::filesystem::path> runpath; ///< Searched after it
};

/// Reads the file without loading it. Empty for anything but a sound 64-bit ELF file.
LinkNeeds readLinkNeeds(const std::filesystem::path& library);

} // namespace ws
