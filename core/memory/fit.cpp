#include "memory/fit.h"

#include "hardware/cpu.h"
#include "hardware/nvidia.h"

#include <cmath>

namespace ws {
namespace {

bool fitsAt(const MemoryPlan& plan, const MemoryDevice& device, int64_t tokens) {
    try {
        int64_t fullest = 0;
        int64_t all = 0;
        for (size_t stage = 0; stage < plan.stages.size(); ++stage) {
            const int64_t rank = plan.useAt(stage, tokens).total();
            fullest = std::max(fullest, rank);
            all = checkedAdd(all, checkedMul(rank, plan.ranksOfStage()));
        }
        return (device.kind == MemoryDevice::Kind::Host ? all : fullest) <= device.bytes;
    } catch (const SizeOverflow&) {
        return false;
    }
}

int64_t longestContextOn(const MemoryPlan& plan, const MemoryDevice& device) {
    int64_t fitting = 0;
    int64_t most = std::max(plan.context, plan.attention.ownContext);
    while (fitting < most) {
        const int64_t middle = most - (most - fitting) / 2;
        if (fitsAt(plan, device, middle)) {
            fitting = middle;
        } else {
            most = middle - 1;
        }
    }
    return fitting;
}

DeviceFit::Verdict verdictOn(const MemoryPlan& plan, int64_t needed, int64_t available) {
    using enum DeviceFit::Verdict;
    if (needed > available) {
        return TooSmall;
    }
    if (plan.isLowerBound) {
        return Unknown;
    }
    return available - needed < available / 10 ? Tight : Fits;
}

} // namespace

std::vector<MemoryDevice> detectMemoryDevices() {
    const NvidiaDriver driver = detectNvidiaDriver();
    std::vector<MemoryDevice> devices;
    devices.reserve(driver.gpus.size() + 1);
    for (const Gpu& gpu : driver.gpus) {
        devices.push_back({MemoryDevice::Kind::Gpu, fmt::format("GPU {}: {}", gpu.index, gpu.name), gpu.memoryBytes});
    }
    devices.push_back({MemoryDevice::Kind::Host, "System memory", detectCpu().memoryBytes});
    return devices;
}

MemoryDevice supposedDevice(double gibibytes) {
    const double bytes = std::ldexp(gibibytes, 30);
    if (!std::isgreaterequal(bytes, 1) || gibibytes > mostSupposedGibibytes) {
        fail<UsageError>("A device's memory must be above 0 and at most {} GiB.", formatCount(mostSupposedGibibytes));
    }
    return {MemoryDevice::Kind::Supposed, fmt::format("A GPU of {:g} GiB", gibibytes), std::llround(bytes)};
}

std::string_view DeviceFit::verdictName() const {
    return std::array{"fits", "tight", "unknown", "too_small"}[static_cast<size_t>(verdict)];
}

std::string_view DeviceFit::headline() const {
    return std::array{"Fits", "Tight", "Cannot tell", "Does not fit"}[static_cast<size_t>(verdict)];
}

std::string DeviceFit::margin() const {
    const int64_t spare = device.bytes - use.total();
    if (spare >= 0) {
        return fmt::format("{} {}", formatBytes(spare),
                           verdict == Verdict::Unknown ? "left for what is not counted" : "to spare");
    }
    const int64_t tokens = longestContext.value_or(0);
    return fmt::format("{} too much{}", formatBytes(-spare),
                       tokens > 0 ? "; at most " + countOf(tokens, "token") + " would fit" : "");
}

std::vector<DeviceFit> judgeFit(const MemoryPlan& plan, const std::vector<MemoryDevice>& devices) {
    std::vector<DeviceFit> fits;
    fits.reserve(devices.size());
    for (const MemoryDevice& device : devices) {
        const MemoryUse use = device.kind == MemoryDevice::Kind::Host ? plan.allRanks() : plan.fullestRank();
        DeviceFit fit{device, use, verdictOn(plan, use.total(), device.bytes)};
        if (device.kind == MemoryDevice::Kind::Host && plan.ranks() > 1) {
            fit.device.name += fmt::format(", for all {} ranks", plan.ranks());
        }
        if (plan.growsWithContext() && !plan.isLowerBound) {
            fit.longestContext = longestContextOn(plan, device);
        }
        fits.push_back(std::move(fit));
    }
    return fits;
}

std::string lackOfGpus(const MemoryPlan& plan, const std::vector<MemoryDevice>& devices) {
    const int64_t gpus = std::ranges::count(devices, MemoryDevice::Kind::Gpu, &MemoryDevice::kind);
    return plan.ranks() == 1 || plan.ranks() <= gpus
               ? ""
               : fmt::format("The {} ranks need a GPU each, and this machine has {}.", plan.ranks(),
                             gpus == 0 ? "none" : formatCount(gpus));
}

} // namespace ws
