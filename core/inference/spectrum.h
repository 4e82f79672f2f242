#pragma once

#include "tensor/tensor.h"

namespace ws {

struct Spectrum {
    std::vector<double> values; ///< Largest first: all of them, or when randomized only the leading ones
    bool isRandomized = false;
    int64_t count = 0; ///< How many the matrix has
    /// The exponential of the entropy of σ/Σσ (Roy and Vetterli), and 0 for a zero matrix. An estimate when randomized.
    double effectiveRank = 0;

    size_t heapBytes() const { return values.capacity() * sizeof(double); }
};

/// The exact work is cubic in the shorter side and cannot be interrupted; memory is a few of its squares.
inline constexpr int64_t largestExactSide = 4096;

/// The singular values of a tensor seen as a matrix. They are randomized, from a fixed seed, if its shorter side is
/// above `exactUpTo` and long enough for the method. The first call loads the LibTorch module.
std::shared_ptr<const Spectrum> singularValuesOf(Job& job, const TensorPtr& tensor,
                                                 int64_t exactUpTo = largestExactSide);

} // namespace ws
