// MLX packs each row into unsigned words, as one stream of bits. In its usual mode a value is code × scale + bias, with
// `scales` and `biases` for each group. Its other modes are MXFP4, NVFP4 and MXFP8, whose scales are bytes.

#include "model/packed/assembly.h"
#include "tensor/layout.h"

namespace ws {
namespace {

std::string mlxWeightOf(const StoredTensor& tensor, const TensorPool& /*pool*/, const QuantizationSettings& settings) {
    const bool isCodes = settings.method == "mlx" && tensor.values->dtype() == DType::U32 &&
                         tensor.values->shape().size() >= 2 && lastPart(tensor.name) == "weight";
    return isCodes ? tensor.name : "";
}

TensorPtr decodeMlx(Assembly& assembly) {
    const Json& all = assembly.settings().config;
    const Json* own = member(all, moduleOf(assembly.name()).c_str());
    const Json& settings = own != nullptr && own->is_object() ? *own : all;
    const int64_t bits = asSize(member(settings, "bits")).value_or(0);
    const int64_t group = asSize(member(settings, "group_size")).value_or(0);
    const TensorPtr words = assembly.part("");
    assembly.packing().type = fmt::format("mlx{}", bits);
    assembly.require(bits >= 1 && bits <= 8 && group > 0, "the config gives it no valid bits and group_size");
    Shape shape = words->shape();
    shape.back() = checkedMul(shape.back(), wordBits) / bits;
    assembly.setShape(shape);
    assembly.packing().blockSize = group;
    Shape layout = shape;
    layout.back() /= group;
    assembly.require(assembly.part("scales")->shape() == layout && layout.back() * group == shape.back(),
                     "its scales do not fit the bits and group_size in the config");
    if (assembly.part("scales")->dtype() == DType::U8) {
        assembly.packing().type = bits == 8 ? "mlx_mxfp8" : group == nvfp4Group ? "mlx_nvfp4" : "mlx_mxfp4";
        assembly.requireKnown((bits == 4 && group == nvfp4Group) || ((bits == 4 || bits == 8) && group == mxGroup),
                              "these bits and groups");
        const TensorPtr bytes = unpackedCodes(words, 8, words->shape().back() * 4);
        return assembly.decoded(
            {bits == 8 ? viewOfBytes(bytes, 0, DType::F8E4M3, shape) : bytes, assembly.part("scales"), group});
    }
    Scaling scaling{Shape(shape.size(), 1), assembly.scales("scales")};
    scaling.group.back() = group;
    scaling.offsets = assembly.part("biases");
    assembly.require(scaling.offsets->shape() == layout, "its biases do not fit its scales");
    return scaledTensor(unpackedCodes(words, static_cast<int>(bits), shape.back()), scaling);
}

} // namespace

const Scheme mlxScheme{mlxWeightOf, {"", "scales", "biases"}, decodeMlx};

} // namespace ws
