#pragma once

// As much of the CUDA runtime as the module uses, so that its own source compiles and runs on the host. Like a GPU,
// this does nothing that is queued until the stream is waited for, and runs threads in no helpful order.

#include <cstddef>
#include <functional>

// NOLINTBEGIN: the names and types are CUDA's.
#define __device__
#define __global__
#define __CUDA_ARCH_LIST__ 750

enum cudaError_t {
    cudaSuccess,
    cudaErrorInvalidValue,
    cudaErrorMemoryAllocation,
    cudaErrorInvalidDevice,
    cudaErrorLaunchFailure
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
constexpr unsigned cudaStreamNonBlocking = 1;

using cudaStream_t = struct FakeStream*;

struct dim3 {
    explicit constexpr dim3(unsigned width = 1) : x(width) {}

    unsigned x;
};

struct cudaLaunchConfig_t {
    dim3 gridDim{1};
    dim3 blockDim{1};
    cudaStream_t stream;
};

inline thread_local dim3 blockIdx{0};
inline thread_local dim3 threadIdx{0};

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaMallocHost(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream);

cudaError_t queueGrid(const cudaLaunchConfig_t& config, std::function<void()> thread);

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
    return queueGrid(*config, [=] { kernel(arguments...); });
}

// A stream's threads take turns, and streams share no memory.

inline void atomicAdd(unsigned* total, unsigned value) {
    *total += value;
}

inline void atomicMax(unsigned* largest, unsigned value) {
    *largest = value > *largest ? value : *largest;
}
// NOLINTEND
