// FLAW breaks this runtime for good. `fakeCudaFailFrom` and `fakeCudaCorruptFrom` break it at a chosen moment, as do
// FAKE_CUDA_FAIL_FROM and FAKE_CUDA_CORRUPT_FROM for another process.

#include "cuda_runtime.h"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

struct FakeStream {
    int device;
    std::vector<std::function<void()>> queued{};
};

namespace {

enum class Flaw : uint8_t { None, WrongBytes, NoMemory };
constexpr Flaw flaw = Flaw::FLAW;

constexpr int deviceCount = 2;
constexpr int pinned = -1;

/// Counts down to a fault, which then stays.
class Fuse {
public:
    explicit Fuse(const char* variable) {
        const char* text = std::getenv(variable);
        left_ = text != nullptr ? std::strtoll(text, nullptr, 10) : INT64_MAX;
    }

    void set(int64_t calls) { left_ = calls; }
    bool isBlown() { return left_-- <= 0; }

private:
    std::atomic<int64_t> left_;
};

struct Allocation {
    int place; // A device, or `pinned`.
    std::vector<uint8_t> bytes;
};

Fuse failure("FAKE_CUDA_FAIL_FROM");
Fuse corruption("FAKE_CUDA_CORRUPT_FROM");
std::mutex mutex;
std::map<const uint8_t*, Allocation, std::greater<>> allocations;
std::atomic<int64_t> streams = 0;
thread_local int currentDevice = 0;

cudaError_t allocate(void** memory, size_t bytes, int place) {
    if (failure.isBlown() || flaw == Flaw::NoMemory) {
        return cudaErrorMemoryAllocation;
    }
    std::vector<uint8_t> junk(bytes, 0xAB);
    uint8_t* first = junk.data();
    *memory = first;
    const std::lock_guard lock(mutex);
    allocations.emplace(first, Allocation{place, std::move(junk)});
    return cudaSuccess;
}

bool liesIn(int place, const void* memory, size_t bytes) {
    const auto* first = static_cast<const uint8_t*>(memory);
    const std::lock_guard lock(mutex);
    const auto found = allocations.lower_bound(first);
    return found != allocations.end() && found->second.place == place &&
           first + bytes <= found->first + found->second.bytes.size();
}

cudaError_t queue(cudaStream_t stream, bool isValid, std::function<void()> work) {
    if (!isValid || stream->device != currentDevice) {
        return cudaErrorInvalidValue;
    }
    if (failure.isBlown()) {
        return cudaErrorLaunchFailure;
    }
    stream->queued.push_back(std::move(work));
    return cudaSuccess;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

/// Every call fails after this many more.
void fakeCudaFailFrom(int64_t calls) {
    failure.set(calls);
}

/// Every copy from the device has a wrong bit after this many more.
void fakeCudaCorruptFrom(int64_t copies) {
    corruption.set(copies);
}

/// Buffers and streams.
int64_t fakeCudaHeld() {
    const std::lock_guard lock(mutex);
    return static_cast<int64_t>(allocations.size()) + streams;
}
}
#pragma GCC visibility pop

const char* cudaGetErrorString(cudaError_t error) {
    constexpr const char* messages[] = {"no error", "invalid argument", "out of memory", "invalid device ordinal",
                                        "unspecified launch failure"};
    return messages[error];
}

cudaError_t cudaSetDevice(int device) {
    currentDevice = device;
    return device >= deviceCount ? cudaErrorInvalidDevice : failure.isBlown() ? cudaErrorLaunchFailure : cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
    return allocate(memory, bytes, currentDevice);
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
    return allocate(memory, bytes, pinned);
}

cudaError_t cudaFree(void* memory) {
    const std::lock_guard lock(mutex);
    allocations.erase(static_cast<uint8_t*>(memory));
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
    return cudaFree(memory);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
    if (failure.isBlown()) {
        return cudaErrorMemoryAllocation;
    }
    *stream = new FakeStream{currentDevice};
    ++streams;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    delete stream;
    --streams;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    if (failure.isBlown()) {
        return cudaErrorLaunchFailure;
    }
    for (const auto& work : stream->queued) {
        work();
    }
    stream->queued.clear();
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    const bool isDownload = kind == cudaMemcpyDeviceToHost;
    const bool isValid =
        liesIn(pinned, isDownload ? to : from, bytes) && liesIn(stream->device, isDownload ? from : to, bytes);
    return queue(stream, isValid, [=] {
        std::memcpy(to, from, bytes);
        if (isDownload && (flaw == Flaw::WrongBytes || corruption.isBlown())) {
            static_cast<uint8_t*>(to)[bytes / 2] ^= 1;
        }
    });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
    return queue(stream, liesIn(stream->device, to, bytes), [=] { std::memset(to, value, bytes); });
}

cudaError_t queueGrid(const cudaLaunchConfig_t& config, std::function<void()> thread) {
    const bool isValid = config.gridDim.x > 0 && config.blockDim.x > 0 && config.blockDim.x <= 1024;
    return queue(config.stream, isValid, [config, thread = std::move(thread)] {
        for (blockIdx.x = config.gridDim.x; blockIdx.x-- > 0;) {
            for (threadIdx.x = config.blockDim.x; threadIdx.x-- > 0;) {
                thread();
            }
        }
    });
}
