#include "hardware/gpu_memory.h"

#include "base/system.h"
#include "hardware/nvml.h"

#include <condition_variable>
#include <mutex>

namespace ws {
namespace {

std::mutex peaksMutex;
std::map<int, int64_t> peaks;

std::optional<int64_t> freeMemoryInContext(const Gpu& gpu, Context wanted) {
    const SharedLibrary driver(nvidiaDriverLibrary);
    const auto call = [&]<typename... Arguments>(const char* name, Arguments... arguments) {
        auto* function = driver.function<int(Arguments...)>(name);
        return function != nullptr && function(arguments...) == 0;
    };
    int device = 0;
    unsigned flags = 0;
    int isActive = 0;
    void* context = nullptr;
    if (!call("cuDeviceGet", &device, gpu.index) || !call("cuDevicePrimaryCtxGetState", device, &flags, &isActive) ||
        (isActive == 0 && wanted == Context::OnlyExisting) || !call("cuDevicePrimaryCtxRetain", &context, device)) {
        return std::nullopt;
    }
    std::optional<int64_t> freeBytes;
    if (call("cuCtxPushCurrent_v2", context)) {
        size_t free = 0;
        size_t total = 0;
        if (call("cuMemGetInfo_v2", &free, &total)) {
            freeBytes = static_cast<int64_t>(free);
        }
        call("cuCtxPopCurrent_v2", &context);
    }
    call("cuDevicePrimaryCtxRelease_v2", device);
    return freeBytes;
}

void notePeaks(const std::vector<Gpu>& gpus) {
    for (const Gpu& gpu : gpus) {
        if (const std::optional<int64_t> free = freeMemoryOf(gpu, Context::OnlyExisting)) {
            const std::scoped_lock lock(peaksMutex);
            peaks[gpu.index] = std::max(peaks[gpu.index], gpu.memoryBytes - *free);
        }
    }
}

void watchPeaks(const std::stop_token& stop) {
    constexpr std::chrono::milliseconds interval(50);
    const std::vector<Gpu> gpus = detectNvidiaDriver().gpus;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    notePeaks(gpus);
    while (!gpus.empty() && !stop.stop_requested()) {
        sleeper.wait_for(lock, stop, interval, [] { return false; });
        notePeaks(gpus);
    }
}

} // namespace

std::optional<int64_t> freeMemoryOf(const Gpu& gpu, Context context) {
    // A MIG instance has its card's bus id and at most about half of its memory, so NVML's answer is not about it.
    const std::optional<nvml::Memory> card = nvml::memory(gpu.busId);
    if (card && card->totalBytes * 3 / 4 <= gpu.memoryBytes) {
        return std::min(card->freeBytes, gpu.memoryBytes);
    }
    return freeMemoryInContext(gpu, context);
}

GpuPeakWatch::GpuPeakWatch(std::string_view device) {
    if (device != "cpu") {
        const std::scoped_lock lock(peaksMutex);
        peaks.clear();
        reader_ = std::jthread(watchPeaks);
    }
}

std::map<int, int64_t> lastJobPeaks() {
    const std::scoped_lock lock(peaksMutex);
    return peaks;
}

} // namespace ws
