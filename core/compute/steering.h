#pragma once

#include "compute/trial.h"

#include <functional>

namespace ws {

struct FoundGpu {
    BackendPtr backend{};                ///< Null if none works
    std::vector<std::string> warnings{}; ///< They are logged and kept
};

/// Asked once for each codec and type of values, before any such task runs.
using PrefersGpu = std::function<bool(const Backend& gpu, const Codec& codec, WsValueType type)>;

/// Times both for a moment, on as many threads as the job has.
PrefersGpu whereFaster(int threads);

struct Steering {
    std::string request = "cpu";
    FoundGpu gpu{};
    /// In place of a GPU from the start: called with the expected work, until it finds one or warns.
    std::function<FoundGpu(std::span<const WsTask> tensors)> findGpu{};
    PrefersGpu prefersGpu{}; ///< Empty to send it everything
};

/// One job's back end. It sends tasks to the GPU, and to the CPU from the GPU's first failure on. It repeats some of
/// the GPU's tasks on the CPU, and fails the job if one differs.
BackendPtr steeredBackend(Steering steering);

} // namespace ws
