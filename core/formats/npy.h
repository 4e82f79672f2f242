#pragma once

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace ws {

/// The bytes that precede a row-major array in a NumPy .npy file.
std::string npyHeader(DType dtype, const Shape& shape);

} // namespace ws
