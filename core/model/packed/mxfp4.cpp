// gpt-oss, as its reference code stores it, keeps two E2M1 values in each byte of `<weight>.blocks`, whose last
// dimension is one block of 16 bytes, and a power of two for each block in `<weight>.scales`.

#include "model/packed/assembly.h"
#include "tensor/layout.h"

namespace ws {
namespace {

constexpr std::string_view blocksPart = ".blocks";
constexpr int64_t mxfp4BlockValues = 32;

std::string mxfp4WeightOf(const StoredTensor& tensor, const TensorPool& pool,
                          const QuantizationSettings& /*settings*/) {
    const Shape& shape = tensor.values->shape();
    if (!tensor.name.ends_with(blocksPart) || tensor.values->dtype() != DType::U8 || shape.size() < 3 ||
        shape.back() != mxfp4BlockValues / 2) {
        return "";
    }
    const std::string name = moduleOf(tensor.name);
    return pool.find(name) != nullptr ? "" : name;
}

TensorPtr decodeMxfp4(Assembly& assembly) {
    const TensorPtr blocks = assembly.part(blocksPart);
    const Shape blockShape(blocks->shape().begin(), blocks->shape().end() - 1);
    Shape shape = blockShape;
    shape.back() = checkedMul(shape.back(), mxfp4BlockValues);
    assembly.packing().type = "mxfp4";
    assembly.packing().unpackedType = DType::BF16;
    assembly.setShape(shape);
    const TensorPtr exponents = assembly.part(".scales");
    assembly.require(exponents->shape() == blockShape, "its scales do not fit its shape");
    assembly.requireKnown(exponents->dtype() == DType::U8 || exponents->dtype() == DType::F8E8M0,
                          "scales that are no powers of two");
    Scaling scaling{Shape(shape.size(), 1), viewOfBytes(exponents, 0, DType::F8E8M0, blockShape)};
    scaling.group.back() = mxfp4BlockValues;
    return scaledTensor(blockDecodedTensor(blocks, shape, "float4", float4Pairs), scaling);
}

} // namespace

const Scheme mxfp4Scheme{mxfp4WeightOf, {blocksPart, ".scales"}, decodeMxfp4};

} // namespace ws
