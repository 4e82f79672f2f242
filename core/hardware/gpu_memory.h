#pragma once

#include "hardware/nvidia.h"

#include <map>
#include <thread>

namespace ws {

/// Without NVML, a reading needs a CUDA context, and a new one costs time and memory of the GPU's.
enum class Context : uint8_t { MayCreate, OnlyExisting };

/// For a GPU that `detectNvidiaDriver` found. It may block, so keep it off the GUI thread.
std::optional<int64_t> freeMemoryOf(const Gpu& gpu, Context context);

/// Reads every GPU's memory in use, on a thread of its own, for as long as it lives.
class GpuPeakWatch {
public:
    /// For a job on the device "cpu" it does nothing, and leaves the driver alone.
    explicit GpuPeakWatch(std::string_view device);

private:
    std::jthread reader_;
};

/// By GPU index, the most that all programs together used during the newest watch, which may still run.
std::map<int, int64_t> lastJobPeaks();

} // namespace ws
