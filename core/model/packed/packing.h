#pragma once

#include "formats/safetensors.h"

namespace ws {

class Encoder;

/// How a quantized weight is stored.
struct Packing {
    std::string type;   ///< "nf4"
    DType storage;      ///< Of the tensor that holds the codes
    DType unpackedType; ///< What its runtime decodes it to
    /// Tensors written as they are, named as `partName` takes them.
    std::vector<StoredTensor> parts;
    /// Makes the remaining parts, where a recipe did the packing.
    std::shared_ptr<const Encoder> encoder{};
    int64_t blockSize = 0;        ///< Where the type leaves a choice. 0 for a whole row.
    bool hasNestedScales = false; ///< bitsandbytes' double quantization

    bool isMlx() const { return type.starts_with("mlx"); }
    /// Only for these can a config say that some layers are packed and others were decoded.
    bool isBnb4() const { return type == "nf4" || type == "fp4"; }
};

/// A part's name continues its weight's, as ".absmax" and "_scale" do, unless it starts with a letter: "scales" stands
/// beside the weight, in the same module. "^qdata" is torchao's "_weight_qdata", beside it too.
std::string partName(const std::string& weight, std::string_view part);

} // namespace ws
