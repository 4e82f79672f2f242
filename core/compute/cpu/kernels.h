#pragma once

// Highway kernels, dispatched at run time to the best instruction set that the processor has.

#include "compute/nf4.h"
#include "tensor/tensor.h"

namespace ws::cpu {

/// The instruction set in use, such as "AVX2".
const char* simdTarget();

/// The element-type table's `toFloats`, faster for the 16-bit types. `elements` is aligned for its type.
void toFloats(DType dtype, const std::byte* elements, int64_t count, float* out);

/// Sums in float, in the order of compute/error_sums.h, so callers keep `count` small and add the results up in double.
WsErrorSums errorSumsBetween(const float* before, const float* after, int64_t count);

/// Sums in double of the values less the first, which leaves nothing to cancel where the mean is far larger than the
/// spread.
struct ShiftedSums {
    float min;
    float max;
    int64_t zeros;
    double sum;
    double squares; ///< Not finite if any value is not, and then the rest means nothing
};
/// `count` is from 1 to 2^31.
ShiftedSums shiftedSums(const float* values, int64_t count);

/// Sums in double over two arrays.
struct PairSums {
    int64_t unequal = 0;
    double largestDifference = 0;
    double squaredDifferences = 0; ///< Not finite if any value is not, and then the rest means nothing
    double squaredFirst = 0;
    double squaredSecond = 0;
};
PairSums pairSums(const float* first, const float* second, int64_t count);

/// Adds the square of each finite value to its entry of `squares`, and returns the sum of those squares.
double addSquares(const float* values, int64_t count, double* squares);

/// Folds a row into a running peak and a count of zeros for each column. A peak is a float's bits with the sign
/// rotated to the lowest, so that the largest number is the largest magnitude, and NaN is larger still.
void foldPeaks(const float* values, int64_t count, uint32_t* peaks, uint32_t* zeros);

/// Adds `factor` times `values` to `sums`.
void addScaled(float factor, const float* values, int64_t count, float* sums);

/// Reads any tensor as floats.
void readFloats(const Reader& reader, DType dtype, Range range, float* out);

} // namespace ws::cpu
