#pragma once

#include "tensor/tensor.h"

namespace ws {

struct Distribution;

/// The moments cover the finite values, and mean nothing if there are none.
struct Statistics {
    int64_t finite = 0;
    double min = 0;
    double max = 0;
    double mean = 0;
    double deviation = 0; ///< Of the population
    int64_t zeros = 0;
    int64_t nans = 0;
    int64_t infinities = 0;

    int64_t elements() const { return finite + nans + infinities; }
    double largestMagnitude() const { return finite > 0 ? std::max(std::abs(min), std::abs(max)) : 0; }
    double rootMeanSquare() const;
    /// Becomes the statistics of both sets of values. Nothing cancels, even for a large mean with a tiny spread.
    void merge(const Statistics& other);
};

/// Complex tensors are described by their magnitudes.
Statistics statisticsOf(Job& job, const Tensor& tensor);

/// The same without reading, for a distribution that is exact.
Statistics statisticsFrom(const Distribution& distribution);

} // namespace ws
