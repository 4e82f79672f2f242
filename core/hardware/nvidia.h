#pragma once

#include "hardware/problem.h"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ws {

struct Gpu {
    int index = 0;
    std::string name;
    int capabilityMajor = 0;
    int capabilityMinor = 0;
    int64_t memoryBytes = 0;
    std::string busId{}; ///< "0000:65:00.0". Unlike the index, it is the same for NVML and the kernel.

    /// 75 for 7.5
    int capability() const { return capabilityMajor * 10 + capabilityMinor; }
    bool hasBf16() const { return capability() >= 80; }
    bool hasFp8() const { return capability() >= 89; }
    /// 8-bit matrix multiplication through cuBLASLt
    bool hasInt8Matmul() const { return capability() >= 75; }
};

struct NvidiaDriver {
    std::filesystem::path path;     ///< Empty if no driver is installed
    int cudaVersion = 0;            ///< The newest CUDA it runs: 12040 is 12.4
    std::vector<Gpu> gpus;          ///< Those that CUDA_VISIBLE_DEVICES leaves
    std::optional<Problem> problem; ///< Why it does not work. Empty if there is just no GPU.
    std::string version{};          ///< "550.54.15", if its file's name or the kernel tells
};

inline constexpr const char* nvidiaDriverLibrary = "libcuda.so.1";

/// Asks the driver, which is loaded at run time and never linked.
NvidiaDriver detectNvidiaDriver(const std::string& library = nvidiaDriverLibrary);

/// "12.4" for 12040.
std::string formatCudaVersion(int version);

} // namespace ws
