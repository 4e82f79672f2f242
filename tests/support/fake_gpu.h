#pragma once

#include "support/fixtures.h"

#include "base/system.h"
#include "compute/backend.h"
#include "compute/loader.h"

namespace ws::test {

/// Has two unlike GPUs, and runs CUDA 12.4.
inline NvidiaDriver fakeDriver() {
    return detectNvidiaDriver(fakeFolder("driver") / "libcuda.so.1");
}

/// The CUDA module's own source on a runtime that runs it on the host. Its faults end with this object.
class FakeGpu {
public:
    ~FakeGpu() {
        failFrom(INT64_MAX);
        corruptFrom(INT64_MAX);
    }

    BackendPtr backend(int device = 0) const {
        return moduleBackend(*library_.function<decltype(weightscopeComputeModule)>("weightscopeComputeModule")(),
                             device);
    }

    void failFrom(int64_t call) const { library_.function<void(int64_t)>("fakeCudaFailFrom")(call); }
    void corruptFrom(int64_t copy) const { library_.function<void(int64_t)>("fakeCudaCorruptFrom")(copy); }
    /// How many buffers and streams it has.
    int64_t held() const { return library_.function<int64_t()>("fakeCudaHeld")(); }

private:
    SharedLibrary library_{fakeFolder("faithful") / "libweightscope-cuda12.so"};
};

} // namespace ws::test
