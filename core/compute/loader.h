#pragma once

// Tests each GPU, and chooses where a job runs.

#include "compute/backend_ptr.h"
#include "compute/device_request.h"
#include "compute/module_files.h"
#include "hardware/nvidia.h"

#include <functional>

namespace ws {

struct GpuVerdict {
    Gpu gpu;
    BackendPtr backend{};           ///< Null if it cannot be used
    std::filesystem::path module{}; ///< The one that works
    Problem problem{};              ///< Why it cannot be used
    BackendPtr loaded{};            ///< Also where it failed the probe
};

struct DeviceSurvey {
    std::vector<GpuVerdict> gpus;
    std::string device; ///< What `auto` may use: "cpu" or "cuda:N"
    std::string reason;
    /// The distinct problems of the driver, the GPUs and an override. Having no GPU is not a problem.
    std::vector<Problem> problems;
};

/// Starts every GPU. One can be used only if its output on a probe equals the CPU's.
DeviceSurvey surveyDevices(const NvidiaDriver& driver, const CudaModules& modules);

/// The same without the probe, and so without taking any GPU's memory. Its back ends are not for use.
DeviceSurvey listDevices(const NvidiaDriver& driver, const CudaModules& modules);

/// The back end for one job on `threads` threads. Asking for a GPU that cannot be used is an error. Otherwise a
/// problem is logged, and kept among the back end's warnings.
BackendPtr chooseBackend(const DeviceRequest& request, int threads, const std::function<NvidiaDriver()>& findDriver,
                         const CudaModules& modules);

/// The same for this machine.
BackendPtr chooseBackend(const DeviceRequest& request, int threads);

/// Encodes on the CPU, and leaves the choice of a device to calibration.
BackendPtr previewBackend(const DeviceRequest& calibration = {});

} // namespace ws
