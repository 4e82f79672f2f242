#pragma once

#include "compute/backend.h"
#include "hardware/libraries.h"
#include "hardware/nvidia.h"

#include <optional>

namespace ws {

struct DeviceRequest {
    enum class Kind : uint8_t { Auto, Cpu, Cuda };

    Kind kind = Kind::Auto;
    int index = 0;

    /// "auto", "cpu", "cuda" or "cuda:N"
    static DeviceRequest parse(std::string_view text);
};

struct Problem {
    std::string message;
    std::string fix;
};

struct BackendChoice {
    BackendPtr backend;
    std::string reason;
    /// Set when there is a GPU or a driver, and it cannot be used. Having neither is no problem.
    std::optional<Problem> problem{};
};

/// The newest CUDA module in `folder` that needs at most CUDA `newestMajor`. Its version is in its file name.
Library findCudaModule(const std::filesystem::path& folder, int newestMajor = 999);

/// A GPU is used only once its output on a probe equals the CPU's. Asking for one that cannot be used is an error.
BackendChoice chooseBackend(const DeviceRequest& request, const NvidiaDriver& driver,
                            const std::filesystem::path& modules);

/// The same for this machine. A problem is logged as a warning.
BackendChoice chooseBackend(const DeviceRequest& request);

} // namespace ws
