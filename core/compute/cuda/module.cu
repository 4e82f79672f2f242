#include "compute/cuda/grid.h"

#include <cuda_runtime.h>

#include <new>

struct WsLane {
    int device = 0;
    cudaStream_t stream = nullptr;
    uint8_t* pinned = nullptr;
    uint8_t* onDevice = nullptr;
    size_t capacity = 0;
};

#define WS_CUDA_TRY(call)                                                                                              \
    if (const cudaError_t status = (call); status != cudaSuccess) {                                                    \
        return cudaGetErrorString(status);                                                                             \
    }

namespace ws::cuda {
namespace {

__global__ void scaleBlocks(WsNf4Chunk chunk) {
    nf4ScaleBlock(chunk, itemOf(blockIdx.x, threadIdx.x));
}

__global__ void packBytes(WsNf4Chunk chunk) {
    nf4PackByte(chunk, itemOf(blockIdx.x, threadIdx.x));
}

void releaseBuffers(WsLane& lane) {
    cudaFreeHost(lane.pinned);
    cudaFree(lane.onDevice);
    lane.pinned = nullptr;
    lane.onDevice = nullptr;
    lane.capacity = 0;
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

const char* startNf4(WsLane* lane, const WsNf4Chunk* chunk) {
    if (chunk->count == 0) {
        return nullptr;
    }
    // The current device belongs to the thread, and lanes move between threads.
    WS_CUDA_TRY(cudaSetDevice(lane->device))
    const BufferLayout layout(*chunk);
    if (layout.totalBytes > lane->capacity) {
        releaseBuffers(*lane);
        WS_CUDA_TRY(cudaMallocHost(&lane->pinned, layout.totalBytes))
        WS_CUDA_TRY(cudaMalloc(&lane->onDevice, layout.totalBytes))
        lane->capacity = layout.totalBytes;
    }
    memcpy(lane->pinned, chunk->values, layout.valueBytes);
    WS_CUDA_TRY(cudaMemcpyAsync(lane->onDevice, lane->pinned, layout.valueBytes, cudaMemcpyHostToDevice, lane->stream))
    const WsNf4Chunk placed = layout.place(*chunk, lane->onDevice);
    cudaGetLastError(); // Forgets an earlier failure on this thread, such as another GPU's probe.
    scaleBlocks<<<groupsFor(nf4BlockCount(placed)), threadsPerGroup, 0, lane->stream>>>(placed);
    packBytes<<<groupsFor(nf4ByteCount(placed)), threadsPerGroup, 0, lane->stream>>>(placed);
    WS_CUDA_TRY(cudaGetLastError())
    WS_CUDA_TRY(cudaMemcpyAsync(lane->pinned + layout.absmaxAt, lane->onDevice + layout.absmaxAt,
                                layout.totalBytes - layout.absmaxAt, cudaMemcpyDeviceToHost, lane->stream))
    return nullptr;
}

const char* finishNf4(WsLane* lane, const WsNf4Chunk* chunk) {
    if (chunk->count == 0) {
        return nullptr;
    }
    WS_CUDA_TRY(cudaSetDevice(lane->device))
    WS_CUDA_TRY(cudaStreamSynchronize(lane->stream))
    BufferLayout(*chunk).copyOutputs(lane->pinned, *chunk);
    return nullptr;
}

} // namespace
} // namespace ws::cuda

const WsComputeModule* weightscopeComputeModule() {
    using namespace ws::cuda;
    static const WsComputeModule table{wsComputeVersion, openLane, closeLane, startNf4, finishNf4};
    return &table;
}
