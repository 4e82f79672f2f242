#pragma once

#include "base/error.h"
#include "compute/backend_ptr.h"
#include "compute/module_api.h"

#include <span>
#include <string>
#include <vector>

namespace ws {

struct TaskResult {
    /// False if a value is not finite or is too large for the type, and then the outputs mean nothing. NF4 and FP4
    /// show that in their scales instead.
    bool fits = true;
    /// The CPU leaves the error to its caller, who decodes the values while they are in the cache.
    bool hasErrorSums = false;
};

/// A GPU's error or lack of memory. The message is a clause.
struct DeviceFailure : Error {
    using Error::Error;
};

/// Where tasks run. Every back end gives the bytes of the scalar reference. Thread-safe.
class Backend {
public:
    virtual ~Backend() = default;

    /// "cpu" or "cuda:0". One that is steered names what it has used so far, which may be "cuda:0+cpu".
    virtual std::string device() const = 0;
    /// What was asked for: "auto", "cpu" or "cuda:N". Calibration runs there too.
    virtual std::string request() const { return device(); }
    virtual TaskResult run(const WsTask& task) const = 0;

    /// Tells of the work to come, which may be worth starting a GPU for. The tasks are whole tensors, without arrays.
    virtual void expect(std::span<const WsTask> /*tensors*/) const {}
    /// Whether tasks of this kind run on a GPU, where they should have `gpuTaskElements`.
    virtual bool usesGpuFor(const WsTask& /*task*/) const { return false; }
    /// The reasons why a GPU is not used, or is no longer used. They have been logged.
    virtual std::vector<std::string> warnings() const { return {}; }
    /// Why a working GPU ran none or only some of the tasks. Call it after the job.
    virtual std::string note() const { return {}; }
};

/// One device of a loaded module. Each thread in `run` has a lane of its own.
BackendPtr moduleBackend(const WsComputeModule& module, int device);

} // namespace ws
