// compressed-tensors and the fp8 schemes multiply codes by a scale for the whole weight, or for each row, group or
// block. Codes of int8 or fp8 keep the weight's name. Narrower integers are packed along the rows of `weight_packed`,
// shifted to be unsigned, and `weight_shape` has the real shape.

#include "model/packed/assembly.h"
#include "model/packed/linear_tensor.h"
#include "tensor/layout.h"

namespace ws {
namespace {

// DeepSeek's `_scale_inv` is the inverse of the scale that quantized, so it multiplies as the others do. The last four
// are ComfyUI's, Mistral's, DeepSeek's own code's and torchchat's.
constexpr std::array<std::string_view, 6> scaleParts{"_scale_inv",    "_scale", "scale_weight",
                                                     "qscale_weight", "scale",  "scales"};

bool isByteCode(DType dtype) {
    return dtype == DType::I8 || (isFloat(dtype) && bytesOf(dtype) == 1 && dtype != DType::F8E8M0);
}

std::string_view scalePartOf(const std::function<bool(std::string_view)>& has) {
    for (const std::string_view part : scaleParts) {
        if (has(part)) {
            return part;
        }
    }
    return "";
}

std::string scaledWeightOf(const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings& settings) {
    const std::string& name = tensor.name;
    if (!isByteCode(tensor.values->dtype()) || tensor.values->shape().size() < 2 || name.ends_with("_zero_point") ||
        contains(lastPart(name), "scale")) {
        return "";
    }
    // Fused experts are not named "weight". An int8 tensor of another name is more likely an index.
    const bool needsScale =
        (lastPart(name) == "weight" || isFloat(tensor.values->dtype())) &&
        (!settings.method.empty() || settings.comfyLayers.contains(name) || pool.hasEnding("weight_scale") ||
         pool.hasEnding("scale_weight") || pool.hasEnding("_scale_inv"));
    const auto has = [&](std::string_view part) {
        return (part[0] == '_' || lastPart(name) == "weight") && pool.find(partName(name, part)) != nullptr;
    };
    return needsScale || !scalePartOf(has).empty() ? name : "";
}

std::string packedWeightOf(const StoredTensor& tensor, const TensorPool& pool,
                           const QuantizationSettings& /*settings*/) {
    constexpr std::string_view suffix = "_packed";
    if (lastPart(tensor.name) != "weight_packed" || tensor.values->dtype() != DType::I32 ||
        tensor.values->shape().size() < 2) {
        return "";
    }
    const std::string name = tensor.name.substr(0, tensor.name.size() - suffix.size());
    return pool.find(name) ? "" : name;
}

/// Whether the config says of every group of layers that its weights have `key` equal to `value`.
bool allWeightsHave(const QuantizationSettings& settings, const char* key, const Json& value) {
    const Json* groups = member(settings.config, "config_groups");
    return groups != nullptr && groups->is_object() && !groups->empty() &&
           std::ranges::all_of(*groups, [&](const Json& group) {
               const Json* weights = member(group, "weights");
               const Json* found = weights != nullptr ? member(*weights, key) : nullptr;
               return found != nullptr && *found == value;
           });
}

/// Null for symmetric codes.
TensorPtr zeroPointsOf(const Assembly& assembly) {
    return allWeightsHave(assembly.settings(), "symmetric", false) ? assembly.part("_zero_point")
                                                                   : assembly.optionalPart("_zero_point");
}

Scaling scalingOf(Assembly& assembly, std::string_view scalePart) {
    Scaling scaling = assembly.scalingBy(assembly.scales(scalePart));
    assembly.addColumnGroups(scaling, "_g_idx");
    assembly.require(scaling.groupOfColumn || !allWeightsHave(assembly.settings(), "actorder", "group"),
                     "its weight_g_idx is missing");
    assembly.requireKnown(!assembly.optionalPart("_global_scale") && !assembly.optionalPart("_scale_2"),
                          "a second level of scales");
    return scaling;
}

TensorPtr decodeScaled(Assembly& assembly) {
    const TensorPtr codes = assembly.part("");
    const std::string_view type = elementType(codes->dtype()).name;
    assembly.packing().type =
        codes->dtype() == DType::I8 ? "int8_scaled" : fmt::format("fp8_{}", type.substr(type.find('_') + 1));
    // Some keep two 4-bit floats in each int8, beside a scale of this name.
    assembly.requireKnown(codes->dtype() != DType::I8 || !assembly.optionalPart("scale"), "codes of unknown width");
    assembly.setShape(codes->shape());
    const std::string_view scalePart =
        scalePartOf([&](std::string_view part) { return assembly.optionalPart(part) != nullptr; });
    assembly.require(!scalePart.empty(), "its scale is missing");
    const ComfyLayer* comfy = assembly.comfyLayer();
    if (const TensorPtr scales = assembly.part(scalePart);
        isFloat(codes->dtype()) &&
        (comfy != nullptr ? comfy->format == "mxfp8"
                          : scales->dtype() == DType::U8 && assembly.settings().namesMxfp8)) {
        assembly.packing().type = "mxfp8";
        return assembly.decoded({.codes = codes, .scales = scales, .group = mxGroup, .isSwizzled = comfy != nullptr});
    }
    if (comfy != nullptr && comfy->rotationGroup > 0) {
        assembly.packing().type = "int8_convrot";
    }
    Scaling scaling = scalingOf(assembly, scalePart);
    scaling.zeros = zeroPointsOf(assembly);
    assembly.require(!scaling.zeros || scaling.zeros->elements() == scaling.scales->elements(),
                     "its zero points do not fit its scales");
    const TensorPtr fast =
        codes->dtype() == DType::F8E4M3 ? linearTensor(LinearType::Fp8, codes, codes->shape(), scaling) : nullptr;
    return assembly.withoutRotation(fast ? fast : scaledTensor(codes, scaling));
}

int widthOf(const Assembly& assembly, int64_t columns, int64_t words) {
    const std::set<int64_t>& stated = assembly.settings().bitWidths;
    std::vector<int> widths;
    for (int bits = 1; bits <= 8; ++bits) {
        if (ceilDiv(checkedMul(columns, bits), wordBits) == words && (stated.empty() || stated.contains(bits))) {
            widths.push_back(bits);
        }
    }
    assembly.require(widths.size() == 1, "its codes fit its shape at no one width");
    return widths[0];
}

Shape recordedShape(Assembly& assembly, const Shape& stored) {
    const std::set<int64_t>& stated = assembly.settings().bitWidths;
    const TensorPtr recorded = assembly.optionalPart("_shape");
    if (!recorded && stated.size() == 1) {
        Shape shape = stored;
        shape.back() = checkedMul(shape.back(), wordBits) / *stated.begin();
        assembly.setShape(shape);
    }
    assembly.require(assembly.part("_shape")->elements() == std::ssize(stored), "its weight_shape is not valid");
    Shape shape = readAllIntegers(assembly.job(), *recorded);
    assembly.require(std::equal(shape.begin(), shape.end() - 1, stored.begin()) && shape.back() > 0,
                     "its weight_shape does not fit its codes");
    return shape;
}

TensorPtr decodePacked(Assembly& assembly) {
    const TensorPtr words = assembly.part("_packed");
    assembly.packing().type = "packed";
    const Shape shape = recordedShape(assembly, words->shape());
    const int bits = widthOf(assembly, shape.back(), words->shape().back());
    assembly.setShape(shape);
    assembly.packing().type = fmt::format("int{}_packed", bits);
    Scaling scaling = scalingOf(assembly, "_scale");
    scaling.commonZero = 1 << (bits - 1);
    if (const TensorPtr zeros = zeroPointsOf(assembly); zeros && zeros->dtype() == DType::I32) {
        // These are shifted as the codes are, but packed down the columns.
        Shape expected = scaling.scales->shape();
        const int64_t rows = expected.end()[-2];
        expected.end()[-2] = ceilDiv(rows * bits, wordBits);
        assembly.require(zeros->shape() == expected, "its zero points do not fit its scales");
        scaling.zeros = transposed(unpackedCodes(transposed(zeros), bits, rows));
        scaling.commonZero = 0;
    } else if (zeros) {
        assembly.require(zeros->elements() == scaling.scales->elements(), "its zero points do not fit its scales");
        scaling.zeros = zeros;
    }
    assembly.packing().blockSize = scaling.group.back() < shape.back() ? scaling.group.back() : 0;
    const TensorPtr fast = bits == 4 || bits == 8
                               ? linearTensor(bits == 4 ? LinearType::Int4 : LinearType::Int8, words, shape, scaling)
                               : nullptr;
    return fast ? fast : scaledTensor(unpackedCodes(words, bits, shape.back()), scaling);
}

std::vector<std::string_view> partsOf(std::string_view codes, std::span<const std::string_view> scales) {
    std::vector<std::string_view> parts{codes};
    parts.insert(parts.end(), scales.begin(), scales.end());
    parts.insert(parts.end(), {"_zero_point", "_g_idx", "_shape", "_global_scale", "_scale_2", "input_scale",
                               "input_zero_point", "input_scale_ub", "output_scale", "output_zero_point",
                               "activation_scale", "qscale_act", "scale_input", "comfy_quant"});
    return parts;
}

} // namespace

const Scheme scaledScheme{scaledWeightOf, partsOf("", scaleParts), decodeScaled};
const Scheme packedIntegerScheme{packedWeightOf, partsOf("_packed", std::array<std::string_view, 1>{"_scale"}),
                                 decodePacked};

} // namespace ws
