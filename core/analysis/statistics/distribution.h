#pragma once

#include "base/scratch.h"
#include "compute/backend_ptr.h"
#include "tensor/tensor.h"

#include <cmath>

namespace ws {

/// How often each value occurs in a tensor, from one counting pass. For types of up to 16 bits that is the
/// exact distribution. Wider values are counted by the top 16 bits of their float32, so a bin stands for the
/// values from its own up to the next, away from zero.
struct Distribution {
    struct Bin {
        float value;
        int64_t count;
    };

    bool exact = false;
    bool isBfloat16 = false;
    std::vector<Bin> bins; ///< Only the occupied ones, in no particular order. They leave out masked entries.
    int64_t masked = 0;    ///< Entries that an earlier pruning removed

    size_t heapBytes() const { return bins.capacity() * sizeof(Bin); }
};

std::shared_ptr<const Distribution> distributionOf(Job& job, const Tensor& tensor,
                                                   const BackendPtr& backend = cpuBackend());

/// The top 16 bits of the largest float32 that does not exceed `magnitude`. It grows with the magnitude.
uint32_t magnitudeBucket(double magnitude);
constexpr uint32_t magnitudeBuckets = 1 << 15;

/// Magnitude to count, ascending.
struct MagnitudeCounts {
    std::vector<std::pair<double, int64_t>> counts;

    size_t heapBytes() const { return counts.capacity() * sizeof(counts[0]); }
    void sortAndMerge();
};

/// The exact magnitudes of the unmasked entries in one bucket. Only wide types need another pass for it.
std::shared_ptr<const MagnitudeCounts> magnitudesInBucket(Job& job, const Tensor& tensor, uint32_t bucket);

/// Calls `visit(index, magnitude)` for the unmasked entries of a range.
template <typename Visit>
void forEachMagnitude(const Reader& reader, DType dtype, Range range, const Visit& visit) {
    const Scratch values(range.count * int64_t{sizeof(double)});
    const Scratch mask(reader.mask ? range.count : 0);
    readDoubles(reader, dtype, range, values.data<double>());
    const uint8_t* kept = reader.mask ? mask.data<uint8_t>() : nullptr;
    if (kept != nullptr) {
        reader.mask(range, mask.data<uint8_t>());
    }
    for (int64_t index = 0; index < range.count; ++index) {
        if (kept == nullptr || kept[index] != 0) {
            visit(range.first + index, std::abs(values.data<double>()[index]));
        }
    }
}

} // namespace ws
