#pragma once

#include "compute/trial.h"

#include <functional>

namespace ws {

/// Asked once for each codec and type of values, before any such task runs.
using PrefersGpu = std::function<bool(const Backend& gpu, const Codec& codec, WsValueType type)>;

/// Times both for a moment, on as many threads as the job has.
PrefersGpu whereFaster(int threads);

/// One job's back end. It sends tasks to `gpu`, or with `prefersGpu` those that it should, and to the CPU from the
/// GPU's first failure on. It repeats some of the GPU's tasks on the CPU, and fails the job if one differs.
/// `gpu` may be null. `warnings` are logged and kept.
BackendPtr steeredBackend(BackendPtr gpu, PrefersGpu prefersGpu, std::vector<std::string> warnings);

} // namespace ws
