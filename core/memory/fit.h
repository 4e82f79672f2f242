#pragma once

// A memory plan against the memory that there is.

#include "memory/memory_plan.h"

namespace ws {

struct MemoryDevice {
    enum class Kind : uint8_t {
        Gpu,
        Host,    ///< All ranks would share it
        Supposed ///< One that a person asks about
    };

    Kind kind;
    std::string name;
    int64_t bytes;
};

/// Each GPU, and then the host. It starts the driver, which can take seconds.
std::vector<MemoryDevice> detectMemoryDevices();

inline constexpr int64_t mostSupposedGibibytes = 1'000'000;
/// A size that is out of range is a UsageError.
MemoryDevice supposedDevice(double gibibytes);

struct DeviceFit {
    enum class Verdict : uint8_t {
        Fits,
        Tight,   ///< Less than a tenth is left for what the plan leaves out
        Unknown, ///< What is counted fits, but it is not all
        TooSmall
    };

    MemoryDevice device;
    MemoryUse use; ///< Of the fullest rank, or on the host of all
    Verdict verdict;
    /// The most tokens that fit, up to the model's own context or the one asked for. Empty if nothing counted grows
    /// with it.
    std::optional<int64_t> longestContext{};

    /// "fits", "tight", "unknown" or "too_small"
    std::string_view verdictName() const;
    /// "Fits", "Does not fit"
    std::string_view headline() const;
    /// "3.1 GB to spare"
    std::string margin() const;
};

std::vector<DeviceFit> judgeFit(const MemoryPlan& plan, const std::vector<MemoryDevice>& devices);

/// Says so if the plan has more ranks than there are GPUs. Empty otherwise.
std::string lackOfGpus(const MemoryPlan& plan, const std::vector<MemoryDevice>& devices);

} // namespace ws
