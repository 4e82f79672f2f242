// MXFP4 and NVFP4 in safetensors. Each keeps two E2M1 values in a byte.

#include "model/packed/assembly.h"
#include "tensor/layout.h"

namespace ws {
namespace {

/// gpt-oss has the codes in a tensor whose last dimension is one block of 16 bytes.
std::string weightOfBlocks(const StoredTensor& tensor, const TensorPool& pool, std::string_view suffix) {
    const Shape& shape = tensor.values->shape();
    if (!tensor.name.ends_with(suffix) || tensor.values->dtype() != DType::U8 || shape.size() < 3 ||
        shape.back() != mxGroup / 2) {
        return "";
    }
    const std::string name = tensor.name.substr(0, tensor.name.size() - suffix.size());
    return pool.find(name) != nullptr ? "" : name;
}

TensorPtr decodeBlocks(Assembly& assembly, std::string_view blocksPart, std::string_view scalesPart) {
    const TensorPtr blocks = assembly.part(blocksPart);
    Shape rows(blocks->shape().begin(), blocks->shape().end() - 1);
    rows.back() *= mxGroup / 2;
    Microscaled parts{reshaped(blocks, rows), nullptr, mxGroup};
    assembly.packing().type = "mxfp4";
    assembly.setShape(parts.shape());
    parts.scales = assembly.part(scalesPart);
    assembly.requireKnown(parts.scales->dtype() == DType::U8 || parts.scales->dtype() == DType::F8E8M0,
                          "scales that are no powers of two");
    return assembly.decoded(parts);
}

std::string packedFloat4WeightOf(const StoredTensor& tensor, const TensorPool& pool,
                                 const QuantizationSettings& settings) {
    const std::string name = siblingOf(tensor.name, "weight");
    if (lastPart(tensor.name) != "weight_packed" || tensor.values->dtype() != DType::U8 || pool.find(name) != nullptr) {
        return "";
    }
    // MXFP6 has the same names, and only the config tells it from MXFP4.
    return pool.find(name + "_global_scale") != nullptr || settings.method == "compressed-tensors" ? name : "";
}

/// compressed-tensors divides by its global scale.
TensorPtr decodePackedFloat4(Assembly& assembly) {
    Microscaled parts{assembly.part("_packed"), assembly.optionalPart("_scale"), mxGroup};
    const bool isNvfp4 = !parts.scales || parts.scales->dtype() != DType::U8;
    assembly.packing().type = isNvfp4 ? "nvfp4" : "mxfp4";
    assembly.setShape(parts.shape());
    if (isNvfp4) {
        assembly.requireKnown(assembly.part("_scale")->dtype() == DType::F8E4M3, "scales that are not E4M3");
        parts.group = nvfp4Group;
        parts.globalScale = assembly.part("_global_scale");
        parts.dividesByGlobalScale = true;
    }
    return assembly.decoded(parts);
}

std::string nvfp4WeightOf(const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings& settings) {
    if (tensor.values->dtype() != DType::U8 || tensor.values->shape().size() < 2) {
        return "";
    }
    if (const auto described = settings.comfyLayers.find(tensor.name); described != settings.comfyLayers.end()) {
        return described->second.format == "nvfp4" ? tensor.name : "";
    }
    const Tensor* scales = pool.find(tensor.name + "_scale");
    return scales != nullptr && scales->dtype() == DType::F8E4M3 && pool.find(tensor.name + "_scale_2") != nullptr
               ? tensor.name
               : "";
}

/// ModelOpt and ComfyUI use the same names, and order both codes and scales differently.
TensorPtr decodeNvfp4(Assembly& assembly) {
    const bool isComfys = assembly.comfyLayer() != nullptr;
    assembly.packing().type = "nvfp4";
    return assembly.decoded({.codes = assembly.part(""),
                             .scales = assembly.part("_scale"),
                             .group = nvfp4Group,
                             .globalScale = assembly.part("_scale_2"),
                             .isHighHalfFirst = isComfys,
                             .isSwizzled = isComfys});
}

} // namespace

const Scheme mxfp4Scheme{[](const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings&) {
                             return weightOfBlocks(tensor, pool, ".blocks");
                         },
                         {".blocks", ".scales"},
                         [](Assembly& assembly) { return decodeBlocks(assembly, ".blocks", ".scales"); }};

// transformers holds the unpacked experts as inputs by outputs.
const Scheme mxfp4BlocksScheme{
    [](const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings&) {
        return weightOfBlocks(tensor, pool, "_blocks");
    },
    {"_blocks", "_scales"},
    [](Assembly& assembly) { return transposed(decodeBlocks(assembly, "_blocks", "_scales")); }};

const Scheme packedFloat4Scheme{
    packedFloat4WeightOf, {"_packed", "_scale", "_global_scale", "input_global_scale"}, decodePackedFloat4};
const Scheme nvfp4Scheme{nvfp4WeightOf, {"", "_scale", "_scale_2", "input_scale", "comfy_quant"}, decodeNvfp4};

} // namespace ws
