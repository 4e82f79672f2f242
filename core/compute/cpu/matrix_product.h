#pragma once

// Products of float32 matrices. The right one is packed once and used for many rows, and the work is shared out as
// threads come free. Neither the threads nor the other rows change a row's result.

#include "base/job.h"

namespace ws::cpu {

template <typename Float>
struct StridedMatrix {
    Float* values;
    int64_t rows;
    int64_t columns;
    int64_t rowStride;
    int64_t columnStride = 1;
};

enum class Arithmetic : uint8_t {
    Float32,
    /// Each run of a few hundred factors is scaled to a length just under 2^15 and rounded. So no sum can overflow 32
    /// bits, and a run is off by about 1 part in 5,000 of its length. One instruction takes twice as many.
    Int16
};

/// Whether this processor can take `Arithmetic::Int16`, and whether that is faster on it.
bool multipliesInt16();
bool prefersInt16();

/// A matrix cut into panels of a few vectors' width. `words` has room for `wordCount()`, aligned for vectors.
struct Panels {
    int64_t rows;
    int64_t columns;
    Arithmetic arithmetic;
    float* words = nullptr;

    static int64_t width();
    int64_t wordCount() const;
    /// `first` is a multiple of the width.
    Panels someColumns(int64_t first, int64_t count) const;
};

void packMatrix(const Job& job, const StridedMatrix<const float>& matrix, const Panels& panels);

/// out = left × right. Neither `left` nor `out` has gaps within a row. They may have fewer columns than `right` has
/// rows and columns, but in int16 `left` may not.
void multiply(const Job& job, const StridedMatrix<const float>& left, const Panels& right,
              const StridedMatrix<float>& out);

/// sum += leftᵀ × right. Of one matrix with itself, only the lower triangle is certain to be added.
void addTransposedProduct(const Job& job, const Panels& left, const Panels& right, const StridedMatrix<float>& sum);

} // namespace ws::cpu
