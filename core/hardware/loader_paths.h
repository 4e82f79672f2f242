#pragma once

// Predicts what the system's dynamic loader would do, and loads nothing.

#include "base/file.h"

#include <map>
#include <vector>

namespace ws {

/// Each library's file, by the name that it was asked for. The path is empty for one that is missing.
using LoadedLibraries = std::map<std::string, fs::path>;

struct LoaderPaths {
    std::vector<fs::path> variable; ///< LD_LIBRARY_PATH
    std::vector<fs::path> cached;   ///< The files in ld.so.cache
    std::vector<fs::path> defaults;
    std::vector<fs::path> configured; ///< The folders of ld.so.conf, which count only once `ldconfig` has cached them

    /// What a program without paths of its own gets, or empty.
    fs::path find(const std::string& soname) const;
    /// Adds all that `library` needs, directly or not. What is already loaded is not looked for again.
    void load(const fs::path& library, LoadedLibraries& loaded) const;
};

LoaderPaths readLoaderPaths();

} // namespace ws
