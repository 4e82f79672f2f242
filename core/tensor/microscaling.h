#pragma once

// MXFP4, MXFP8 and NVFP4: narrow floats in short runs along the rows, each with an 8-bit scale. The libraries agree on
// the numbers, and differ in how they store them.

#include "tensor/tensor.h"

namespace ws {

constexpr int64_t mxGroup = 32;
constexpr int64_t nvfp4Group = 16;

struct Microscaled {
    /// 8-bit floats, or else unsigned bytes with two E2M1 values each.
    TensorPtr codes;
    /// Of any type of one byte: E4M3 for groups of 16, and powers of two for groups of 32.
    TensorPtr scales;
    int64_t group;
    TensorPtr globalScale{}; ///< One, or one for each matrix of a stack. May be null.
    bool dividesByGlobalScale = false;
    bool isHighHalfFirst = false;
    /// The scales are in cuBLAS's tiles of 128 rows by 4.
    bool isSwizzled = false;

    Shape shape() const;
    /// Null if the parts do not fit together.
    TensorPtr decoded() const;
};

} // namespace ws
