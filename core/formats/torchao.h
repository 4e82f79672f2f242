#pragma once

// torchao's quantized tensors are subclasses that hold several plain ones. A pickle has those as attributes, and a
// safetensors file under names of their own.

#include "tensor/tensor.h"

#include <array>
#include <map>

namespace ws {

/// The codes come first.
inline constexpr std::array<std::string_view, 9> torchaoParts{"qdata",
                                                              "scale",
                                                              "zero_point",
                                                              "per_tensor_scale",
                                                              "scale_and_zero",
                                                              "act_pre_scale",
                                                              "act_per_tensor_scale",
                                                              "act_quant_scale",
                                                              "act_quant_zero_point"};

struct TorchaoTensor {
    std::string className;
    std::map<std::string_view, TensorPtr> parts; ///< By the names in `torchaoParts`
    bool isSwizzled = false;
    std::string integerType{}; ///< Such as "int4", where the codes are held in wider ones
    std::string floatType{};   ///< Of an MXTensor's codes

    std::string typeName() const;
    /// Null for a layout that is not decoded, and for parts that do not fit together.
    TensorPtr decoded() const;
};

} // namespace ws
