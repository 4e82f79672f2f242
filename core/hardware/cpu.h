#pragma once

#include <cstdint>
#include <string>

namespace ws {

struct CpuInfo {
    std::string model;
    int cores = 1;
    int64_t memoryBytes = 0;
};

CpuInfo detectCpu();

/// The cores that affinity and a container's CPU quota leave to this process.
int usableCores();

} // namespace ws
