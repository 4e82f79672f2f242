#pragma once

#include "tensor/tensor.h"

struct WsErrorSums;

namespace ws {

/// What an edit did to some values, as sums that add up over chunks and tensors.
struct Change {
    int64_t elements = 0;
    int64_t zeros = 0;       ///< After the edit
    double squaredError = 0; ///< Over the entries that are finite on both sides
    int64_t overflowed = 0;  ///< Finite before the edit, and not after
    int64_t lostZeros = 0;   ///< Zero before quantization, and not after

    double rmse() const;
    Change& operator+=(const Change& other);
};

/// Elements in memory.
struct Values {
    DType dtype;
    const std::byte* data;
};

/// Without `before`, the values are unchanged and only zeros are counted.
Change measureChange(const Values* before, const Values& after, int64_t count);

/// For values that are decoded on demand, in pieces that start at multiples of 4096. `known` is null, or for each
/// piece what a GPU measured against `unquantized`.
Change measureChange(const Values& before, const Values& unquantized,
                     const std::function<void(Range, float*)>& decodeAfter, const WsErrorSums* known, int64_t count);

} // namespace ws
