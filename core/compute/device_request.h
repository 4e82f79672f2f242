#pragma once

#include "hardware/problem.h"

#include <cstdint>
#include <string>

namespace ws {

struct DeviceRequest {
    enum class Kind : uint8_t { Auto, Cpu, Cuda };

    Kind kind = Kind::Auto;
    int index = 0;

    /// "auto", "cpu", "cuda" or "cuda:N"
    static DeviceRequest parse(std::string_view text);
    std::string text() const;
};

/// For `auto`, which does not even look for a GPU if the CPU would be done before that had started.
bool isWorthStartingGpu(double cpuSeconds, double startSeconds);

std::string gpuUnavailableText(const Problem& problem);

} // namespace ws
