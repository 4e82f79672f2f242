#pragma once

// What the analyses share in reading values.

#include "tensor/tensor.h"

namespace ws {

/// Two pieces of floats fit the first-level cache, and a float sum over one keeps six digits.
constexpr int64_t pieceElements = 4096;

/// Whether every value of the type is a float too.
bool fitsFloat(DType dtype);

/// Reads any tensor as floats, without turning a finite value into infinity or another into zero.
void readSaturated(const Reader& reader, DType dtype, Range range, float* out);

/// Runs `work(index)` for tensors of these sizes, and advances the job by each size. A large tensor has all the workers
/// for its chunks, and small ones are shared out among them.
void forEachTensor(Job& job, const std::vector<int64_t>& sizes, const std::function<void(size_t)>& work);

} // namespace ws
