#pragma once

// The tightest limit among this process's control group and its ancestors, in cgroup v1 or v2.

#include <cstdint>
#include <limits>

namespace ws {

inline constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

/// The CPU quota, rounded up.
int64_t cgroupCores();

struct CgroupMemory {
    int64_t limitBytes = unlimited;
    int64_t availableBytes = unlimited; ///< Cached files count as available, since the kernel drops them first.
};

CgroupMemory cgroupMemory();

} // namespace ws
