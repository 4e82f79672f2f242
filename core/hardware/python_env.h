#pragma once

// A Python environment, known from its files alone. Nothing in it is run or loaded.

#include "hardware/loader_paths.h"

#include <optional>

namespace ws {

struct PythonPackage {
    fs::path folder;
    std::string version;
};

struct TorchPackage : PythonPackage {
    std::string cuda;     ///< "13.0", or empty if it was not built for CUDA
    std::string platform; ///< "CUDA 13.0", "ROCm 6.2", "Intel XPU" or "the CPU only"
    bool isForOtherVendor = false;
};

struct PythonEnvironment {
    fs::path folder;
    std::string source;          ///< "chosen", or the variable that made it the active one
    std::string pythonVersion;   ///< Empty if unknown
    std::vector<fs::path> sites; ///< Where imports look, in order
    std::optional<TorchPackage> torch;
    std::optional<PythonPackage> bitsandbytes;

    /// Where pip and conda put CUDA's libraries.
    std::vector<fs::path> libraryFolders() const;
    /// What `import torch` loads.
    LoadedLibraries torchLibraries(const LoaderPaths& loader) const;
};

/// `path` is an environment's folder, its interpreter or its site-packages. Anything else is an error.
PythonEnvironment readPythonEnvironment(const fs::path& path);

/// That of VIRTUAL_ENV, or CONDA_PREFIX, or the first python3 on PATH.
std::optional<PythonEnvironment> activePythonEnvironment();

/// From the version.py in torch's folder.
TorchPackage readTorchPackage(const fs::path& folder);

} // namespace ws
