#pragma once

// The two unlike GPUs that the stand-ins for the driver and for NVML share.

#include <array>
#include <cstddef>
#include <cstdlib>

namespace fake {

inline constexpr size_t gibibyte = size_t{1} << 30;

struct Gpu {
    const char* name;
    int capability;
    size_t memory;
    unsigned bus;
};

/// In CUDA's order, fastest first. NVML goes by bus, and so has them the other way round.
inline constexpr std::array<Gpu, 2> gpus{
    {{"Fake Large", 90, 80 * gibibyte, 0xC5}, {"Fake Small", 75, 16 * gibibyte, 0x17}}};

inline int setting(const char* variable, int fallback) {
    const char* value = std::getenv(variable);
    return value != nullptr ? static_cast<int>(std::strtol(value, nullptr, 10)) : fallback;
}

} // namespace fake
