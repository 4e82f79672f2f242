#pragma once

// NVIDIA's management library, which comes with the driver. It needs no CUDA context, and it sees every GPU whatever
// CUDA_VISIBLE_DEVICES says. Without it, each answer is empty.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ws::nvml {

struct Card {
    std::string busId;
    std::string name;
};

std::vector<Card> cards();

struct Memory {
    int64_t totalBytes;
    int64_t freeBytes;
};

std::optional<Memory> memory(const std::string& busId);

std::string driverVersion();

} // namespace ws::nvml
