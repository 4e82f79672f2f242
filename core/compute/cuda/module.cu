// Lanes: a stream each, with a pinned buffer and one of the same size on the device. While one lane copies, another's
// kernels run.
//
// The tests compile this file as plain C++ against a stand-in for the runtime, so it avoids <<< >>>.

#include "compute/cuda/passes.h"

#include <cstdlib>
#include <new>

struct WsLane {
    int device = 0;
    cudaStream_t stream = nullptr;
    void* pinned = nullptr;
    void* onDevice = nullptr;
    size_t capacity = 0;
};

#define WS_CUDA_TRY(call)                                                                                              \
    if (const cudaError_t status = (call); status != cudaSuccess) {                                                    \
        return cudaGetErrorString(status);                                                                             \
    }

namespace ws::cuda {
namespace {

void releaseBuffers(WsLane& lane) {
    cudaFreeHost(lane.pinned);
    cudaFree(lane.onDevice);
    lane.pinned = nullptr;
    lane.onDevice = nullptr;
    lane.capacity = 0;
}

const char* reserve(WsLane& lane, size_t bytes) {
    // compute-sanitizer sees an overrun or a stale byte only in an allocation that is fresh and no larger than needed.
    static const bool isExact = std::getenv("WEIGHTSCOPE_CUDA_EXACT_BUFFERS") != nullptr;
    if (bytes <= lane.capacity && !isExact) {
        return nullptr;
    }
    // Freeing stalls every lane, so the buffers grow seldom.
    size_t capacity = isExact ? bytes : size_t{1} << 20;
    while (capacity < bytes) {
        capacity *= 2;
    }
    releaseBuffers(lane);
    WS_CUDA_TRY(cudaMallocHost(&lane.pinned, capacity))
    WS_CUDA_TRY(cudaMalloc(&lane.onDevice, capacity))
    lane.capacity = capacity;
    return nullptr;
}

const char* openLane(int32_t device, WsLane** lane) {
    cudaStream_t stream = nullptr;
    WS_CUDA_TRY(cudaSetDevice(device))
    WS_CUDA_TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking))
    *lane = new (std::nothrow) WsLane{device, stream};
    if (*lane == nullptr) {
        cudaStreamDestroy(stream);
        return "out of host memory";
    }
    return nullptr;
}

void closeLane(WsLane* lane) {
    cudaSetDevice(lane->device);
    cudaStreamSynchronize(lane->stream);
    releaseBuffers(*lane);
    cudaStreamDestroy(lane->stream);
    delete lane;
}

const char* run(WsLane* lane, const WsTask* task, bool* fits) {
    // The current device belongs to the thread, and lanes move between threads.
    WS_CUDA_TRY(cudaSetDevice(lane->device))
    const Layout layout(*task);
    if (const char* failure = reserve(*lane, layout.totalBytes())) {
        return failure;
    }
    auto* pinned = static_cast<uint8_t*>(lane->pinned);
    auto* onDevice = static_cast<uint8_t*>(lane->onDevice);
    const Layout::Span outputs = layout.outputs();
    layout.copyInputs(*task, pinned);
    WS_CUDA_TRY(cudaMemcpyAsync(onDevice, pinned, layout.inputs().bytes, cudaMemcpyHostToDevice, lane->stream))
    WS_CUDA_TRY(cudaMemsetAsync(onDevice + layout.cleared().first, 0, layout.cleared().bytes, lane->stream))
    WS_CUDA_TRY(Passes(layout.place(*task, onDevice), lane->stream).queue())
    WS_CUDA_TRY(cudaMemcpyAsync(pinned + outputs.first, onDevice + outputs.first, outputs.bytes, cudaMemcpyDeviceToHost,
                                lane->stream))
    WS_CUDA_TRY(cudaStreamSynchronize(lane->stream))
    *fits = layout.copyOutputs(pinned, *task);
    return nullptr;
}

} // namespace
} // namespace ws::cuda

const WsComputeModule* weightscopeComputeModule() {
    using namespace ws::cuda;
    constexpr int32_t builtFor[] = {__CUDA_ARCH_LIST__}; // Ascending, with 750 for 7.5.
    static const WsComputeModule table{wsComputeVersion, builtFor[0] / 10, openLane, closeLane, run};
    return &table;
}
