#pragma once

// Tasks, through the Highway kernels.

#include "compute/task.h"
#include "tensor/tensor.h"

#include <array>

namespace ws {

/// `dtype` is float32, float16 or bfloat16.
inline WsValueType valueTypeOf(DType dtype) {
    return dtype == DType::F32 ? WsFloat32 : dtype == DType::F16 ? WsFloat16 : WsBfloat16;
}

inline DType dtypeOf(WsValueType type) {
    return type == WsFloat32 ? DType::F32 : type == WsFloat16 ? DType::F16 : DType::BF16;
}

/// Of WsNf4 or WsFp4, by code.
const std::array<float, nf4LevelCount>& fourBitLevels(WsKernel kernel);

namespace cpu {

/// Leaves the error sums alone, and returns whether the values fit.
bool runTask(const WsTask& task);

/// What the codes of an encoding task stand for. `piece` begins at a multiple of 4096.
void decodeTask(const WsTask& task, Range piece, float* out);

/// Fills the error sums of a task that has run.
void measureTask(const WsTask& task);

} // namespace cpu
} // namespace ws
