#pragma once

#include "tensor/tensor.h"

#include <optional>

namespace ws {

/// How two tensors differ, as sums that add up over chunks and tensors. The sums cover the entries that are finite on
/// both sides, so a NaN is counted and does not affect them.
struct Difference {
    int64_t compared = 0;
    int64_t unequal = 0;   ///< NaN equals NaN here, and -0 equals 0
    int64_t nonFinite = 0; ///< Unequal entries with NaN or Inf on either side
    double largest = 0;
    // With the wider exponent, no square of a double overflows or vanishes.
    long double squaredDifferences = 0;
    long double squaredBefore = 0;
    long double squaredAfter = 0;
    long double products = 0;

    /// False where NaN or Inf left no entry to compare, so that the figures mean nothing.
    bool isMeasured() const { return compared > 0 || unequal == 0; }
    double rmse() const;
    /// The norm of the difference over the norm before, or 1 where that was zero.
    double relative() const;
    /// Empty where either side is zero.
    std::optional<double> cosine() const;
    Difference& operator+=(const Difference& other);
};

/// The two have the same shape, and any types.
Difference differenceOf(Job& job, const Tensor& before, const Tensor& after);

/// `after` less `before`, with zero where they are equal as above.
TensorPtr differenceTensor(TensorPtr before, TensorPtr after);

} // namespace ws
