#pragma once

// Which CUDA modules there are, and which of them to try.

#include "hardware/problem.h"

#include <filesystem>
#include <optional>
#include <vector>

namespace ws {

struct CudaModuleFile {
    std::filesystem::path path;
    int cudaMajor; ///< From its name, libweightscope-cuda13.so
};

struct CudaModules {
    std::filesystem::path folder;
    std::vector<CudaModuleFile> files; ///< Newest first
    std::string forcedVersion;         ///< Empty unless the choice is overridden

    /// The warning that an override always gets.
    std::optional<Problem> overrideWarning() const;

    struct Candidates {
        std::vector<CudaModuleFile> files; ///< Best first
        Problem whyNone;
    };
    /// `driverVersion` is as `NvidiaDriver` has it. An override is taken whatever the driver.
    Candidates candidatesFor(int driverVersion) const;
};

CudaModules findCudaModules(const std::filesystem::path& folder, std::string forcedVersion = "");

/// Those beside the program or in WEIGHTSCOPE_CUDA_MODULES, with WEIGHTSCOPE_CUDA_VERSION as the override.
CudaModules findCudaModules();

} // namespace ws
