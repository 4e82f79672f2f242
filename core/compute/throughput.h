#pragma once

#include "compute/trial.h"

#include <chrono>

namespace ws {

/// Values a second from memory to memory, with a GPU's copies and with the error, as an export has them. It takes
/// `duration` and a task to warm up.
double throughputOf(const Backend& backend, const Codec& codec, WsValueType type, int threads,
                    std::chrono::milliseconds duration);

/// About how long encoding these tensors takes, from a millisecond's trial.
double cpuSecondsFor(std::span<const WsTask> tensors, int threads);

} // namespace ws
