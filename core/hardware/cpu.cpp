#include "hardware/cpu.h"

#include "base/system.h"
#include "base/text.h"
#include "hardware/cgroup.h"
#include "hardware/system_files.h"

#include <algorithm>
#include <thread>

namespace ws {
namespace {

std::string cpuModel() {
    const std::string description = readSmallFile(systemPath("/proc/cpuinfo"));
    for (const char* key : {"model name", "Model", "Hardware"}) {
        if (std::string model = valueOf(description, key, ':'); !model.empty()) {
            return model;
        }
    }
    return "Unknown processor";
}

int64_t systemAvailableBytes() {
    const std::string line = valueOf(readSmallFile(systemPath("/proc/meminfo")), "MemAvailable", ':');
    const int64_t kibibytes = parseSize(line.substr(0, line.find(' '))).value_or(unlimited);
    return std::min(kibibytes, unlimited / 1024) * 1024;
}

} // namespace

bool cpuMultipliesBfloat16() {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512bf16");
#else
    return false;
#endif
}

int usableCores() {
    return static_cast<int>(std::min<int64_t>(affinityCores(), cgroupCores()));
}

CpuInfo detectCpu() {
    const CgroupMemory group = cgroupMemory();
    CpuInfo cpu{cpuModel(), usableCores(), std::min(physicalMemoryBytes(), group.limitBytes)};
    cpu.machineCores = std::max(affinityCores(), static_cast<int>(std::thread::hardware_concurrency()));
    cpu.physicalMemoryBytes = physicalMemoryBytes();
    cpu.availableMemoryBytes = std::min({cpu.memoryBytes, group.availableBytes, systemAvailableBytes()});
    return cpu;
}

} // namespace ws
