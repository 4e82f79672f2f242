#pragma once

#include "hardware/bitsandbytes.h"
#include "hardware/cpu.h"
#include "hardware/libraries.h"
#include "hardware/unused_gpus.h"

namespace ws {

struct GpuReport {
    Gpu gpu;
    std::optional<int64_t> freeBytes{};
    std::optional<Problem> problem{}; ///< Why it cannot be used
    fs::path module{};                ///< The one that works on it

    /// "cuda:0"
    std::string device() const { return "cuda:" + std::to_string(gpu.index); }
};

/// What `doctor` and the Hardware page show.
struct MachineReport {
    std::string system; ///< The distribution and the kernel
    CpuInfo cpu;
    std::string simdTarget;
    NvidiaDriver driver;
    std::vector<GpuReport> gpus;
    std::vector<UnusedGpu> unusedGpus;
    std::vector<Library> libraries;
    bool libTorchHasCuda = false;
    std::optional<PythonEnvironment> python;
    std::optional<BnbChoice> bnbChoice;
    std::vector<std::pair<std::string, std::string>> variables; ///< The relevant environment variables that are set

    std::string device; ///< What `--device auto` takes: "cpu" or "cuda:N"
    std::string reason;
    std::vector<Problem> deviceProblems; ///< The problems that affect that choice
    std::vector<Problem> otherProblems;

    std::vector<Problem> problems() const;
};

/// Loads the driver and both modules, and probes each GPU. Without `pythonEnvironment` it takes the active one.
MachineReport examineMachine(const fs::path& pythonEnvironment = {});

} // namespace ws
