#pragma once

// Spends a budget of bytes where it lowers the damage most.

#include <cstdint>
#include <string>
#include <vector>

namespace ws {

struct TypeOption {
    std::string type;
    int64_t bytes = 0;
    double damage = 0;
};

/// For each group of tensors, the types that it may have.
using TypeOptions = std::vector<std::vector<TypeOption>>;

struct Allocation {
    std::vector<size_t> choices; ///< For each group, a position in its options
    int64_t bytes = 0;
    double damage = 0;
};

/// From the smallest of each, takes the change that gains most for each byte until none fits. If the smallest do not
/// fit, those are returned.
Allocation allocateBytes(const TypeOptions& options, int64_t budget);

} // namespace ws
