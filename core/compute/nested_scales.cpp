#include "compute/nested_scales.h"

#include <array>

namespace ws {
namespace {

/// One of the points that cut 0.1 to 1 into equal parts. PyTorch counts from the nearer end, and rounds once.
constexpr float cutPoint(int point, int parts) {
    const double step = (1.0F - 0.1F) / static_cast<float>(parts);
    return static_cast<float>(point < (parts + 1) / 2 ? double{0.1F} + step * point : 1 - step * (parts - point));
}

/// Each power of ten has twice as many levels as the one below, at the middles of its parts.
constexpr auto levels = [] {
    constexpr size_t zero = nestedLevelCount / 2 - 1;
    std::array<float, nestedLevelCount> table{};
    size_t rank = 1;
    int parts = 1;
    for (const float power : {1e-6F, 1e-5F, 1e-4F, 1e-3F, 1e-2F, 1e-1F, 1.0F}) {
        for (int part = 0; part < parts; ++part, ++rank) {
            table[zero + rank] = power * ((cutPoint(part, parts) + cutPoint(part + 1, parts)) / 2);
            table[zero - rank] = -table[zero + rank];
        }
        parts *= 2;
    }
    table.back() = 1;
    return table;
}();

} // namespace

const float* nestedLevels() {
    return levels.data();
}

} // namespace ws
