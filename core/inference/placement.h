#pragma once

// Chooses where a job's model runs, and moves the job when a GPU's memory runs out.

#include "inference/session.h"

namespace ws {

/// Calls `work` with a session. If the GPU's memory runs out, it is called again from the start: with small batches,
/// and then on the CPU. `operations` is roughly how many floating-point operations it takes, which `auto` goes by.
void runInSession(Job& job, const RunSettings& settings, double operations, const std::function<void(Session&)>& work);

} // namespace ws
