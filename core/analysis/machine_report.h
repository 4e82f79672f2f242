#pragma once

#include "compute/loader.h"
#include "hardware/cpu.h"
#include "hardware/libraries.h"

namespace ws {

/// What `doctor` and the Hardware page show.
struct MachineReport {
    CpuInfo cpu;
    std::string simdTarget;
    std::vector<Gpu> gpus;
    std::vector<Library> libraries;
    std::string device; ///< What `--device auto` takes: "cpu" or "cuda:N"
    std::string reason;
    std::vector<Problem> problems;
};

/// Loads the driver and both modules, and probes the GPU.
MachineReport examineMachine();

std::string reportText(const MachineReport& report);

} // namespace ws
