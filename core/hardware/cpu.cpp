#include "hardware/cpu.h"

#include "base/checked.h"
#include "base/system.h"

#include <sstream>

namespace ws {
namespace {

std::string cpuModel() {
    std::istringstream lines(readSystemFile("/proc/cpuinfo"));
    for (std::string line; std::getline(lines, line);) {
        const size_t colon = line.find(": ");
        if (line.starts_with("model name") && colon != std::string::npos) {
            return line.substr(colon + 2);
        }
    }
    return "Unknown processor";
}

} // namespace

int usableCores() {
    int64_t cores = affinityCores();
    int64_t quota = 0;
    int64_t period = 0;
    std::istringstream limit(readSystemFile("/sys/fs/cgroup/cpu.max"));
    if (limit >> quota >> period && quota > 0 && period > 0) {
        cores = std::min(cores, ceilDiv(quota, period));
    }
    return static_cast<int>(cores);
}

CpuInfo detectCpu() {
    return {cpuModel(), usableCores(), physicalMemoryBytes()};
}

} // namespace ws
