#include "formats/torchao.h"

#include "base/text.h"
#include "tensor/layout.h"
#include "tensor/microscaling.h"
#include "tensor/quantized.h"

namespace ws {
namespace {

TensorPtr affineDecoded(const TensorPtr& codes, const TensorPtr& scales, const TensorPtr& zeros, bool addsZeros) {
    std::optional<Scaling> scaling = Scaling::evenly(codes->shape(), scales);
    if (!scaling || (zeros && zeros->elements() != scales->elements())) {
        return nullptr;
    }
    (addsZeros ? scaling->offsets : scaling->zeros) = zeros;
    return scaledTensor(codes, *scaling);
}

/// Two signed codes to a byte. Its scales and offsets are groups by outputs.
TensorPtr int4Decoded(const TensorPtr& bytes, const TensorPtr& scales, const TensorPtr& offsets) {
    if (!offsets || bytesOf(bytes->dtype()) != 1 || bytes->shape().empty() || scales->shape().size() < 2 ||
        offsets->shape() != scales->shape()) {
        return nullptr;
    }
    return affineDecoded(signedCodes(unpackedCodes(bytes, 4, checkedMul(bytes->shape().back(), 2)), 4),
                         transposed(scales), transposed(offsets), true);
}

} // namespace

std::string TorchaoTensor::typeName() const {
    const std::string kind = className == "MXTensor" ? (floatType.starts_with("float4") ? "mxfp4" : "mxfp8")
                             : !integerType.empty()  ? integerType
                                                     : lowerCase(className.substr(0, className.rfind("Tensor")));
    return "torchao_" + kind;
}

TensorPtr TorchaoTensor::decoded() const {
    const auto part = [this](std::string_view name) { return parts.contains(name) ? parts.at(name) : nullptr; };
    const TensorPtr codes = part("qdata");
    const TensorPtr scales = part("scale");
    // With a scale on its inputs, the weight is not what a plain layer would hold.
    if (!codes || !scales || part("act_pre_scale")) {
        return nullptr;
    }
    if (isOneOf(className, {"Int8Tensor", "IntxUnpackedToInt8Tensor", "Float8Tensor"})) {
        return affineDecoded(codes, scales, part("zero_point"), false);
    }
    if (className == "Int4Tensor") {
        return int4Decoded(codes, scales, part("zero_point"));
    }
    const bool isMx = className == "MXTensor" && (floatType.starts_with("float4") || floatType.starts_with("float8"));
    if (!isMx && className != "NVFP4Tensor") {
        return nullptr;
    }
    return Microscaled{.codes = codes,
                       .scales = scales,
                       .group = isMx ? mxGroup : nvfp4Group,
                       .globalScale = part("per_tensor_scale"),
                       .isSwizzled = isSwizzled}
        .decoded();
}

} // namespace ws
