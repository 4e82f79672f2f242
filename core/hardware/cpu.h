#pragma once

#include <cstdint>
#include <string>

namespace ws {

struct CpuInfo {
    std::string model;
    int cores = 1;           ///< Those that this process may use
    int64_t memoryBytes = 0; ///< What this process may use: the machine's, or a container's limit
    int machineCores = 1;
    int64_t physicalMemoryBytes = 0;
    int64_t availableMemoryBytes = 0; ///< How much of `memoryBytes` could be taken now
};

CpuInfo detectCpu();

/// Whether it has instructions for that: AVX-512 BF16, which all with AMX have too.
bool cpuMultipliesBfloat16();

/// The cores that affinity and a container's CPU quota leave to this process.
int usableCores();

} // namespace ws
