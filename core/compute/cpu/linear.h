#pragma once

// Highway kernels for compute/linear_codes.h.

#include "compute/linear_codes.h"

namespace ws::cpu {

/// The `largestMagnitude` of each group. The last may be short.
void groupMaxima(const FloatValues& values, int64_t groupSize, float* maxima);

void encodeLinear(const LinearGroups& groups, const FloatValues& values, uint8_t* codes);
void decodeLinear(const LinearGroups& groups, const uint8_t* codes, float* out);

} // namespace ws::cpu
