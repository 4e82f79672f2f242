#pragma once

// Highway kernels, dispatched at run time to the best instruction set that the processor has.

#include "compute/nf4.h"
#include "tensor/tensor.h"

namespace ws::cpu {

/// The instruction set in use, such as "AVX2".
const char* simdTarget();

void encodeNf4(const WsNf4Chunk& chunk);
void decode4Bit(const Packed4Bit& packed, float* out);

/// The element-type table's `toFloats`, faster for the 16-bit types. `elements` is aligned for its type.
void toFloats(DType dtype, const std::byte* elements, int64_t count, float* out);

/// Sums in float, so callers keep `count` small and add the results up in double.
float squaredDistance(const float* a, const float* b, int64_t count);
int64_t countZeros(const float* values, int64_t count);

/// Reads any tensor as floats.
void readFloats(const Reader& reader, DType dtype, Range range, float* out);

} // namespace ws::cpu
