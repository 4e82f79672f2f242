// ComfyUI's rotated 4-bit types, with two codes to a byte. W4A4 has signed codes and a scale for each row. W4A8 first
// makes int8 of its codes, by a codebook and a scale for each group.

#include "model/packed/assembly.h"
#include "tensor/layout.h"

#include <cmath>

namespace ws {
namespace {

std::string comfyInt4WeightOf(const StoredTensor& tensor, const TensorPool& /*pool*/,
                              const QuantizationSettings& settings) {
    const auto described = settings.comfyLayers.find(tensor.name);
    return described != settings.comfyLayers.end() &&
                   isOneOf(described->second.format, {"convrot_w4a4", "asym_w4a8_int8"}) &&
                   tensor.values->shape().size() == 2
               ? tensor.name
               : "";
}

TensorPtr roundedToInt8(const TensorPtr& floats) {
    return makeTensor(DType::F32, floats->shape(), makeKey("rounded to int8", floats->key()), [floats](Job& job) {
        return Reader{[read = floats->prepare(job).values](Range range, std::byte* out) {
            read(range, out);
            for (float& value : std::span(reinterpret_cast<float*>(out), static_cast<size_t>(range.count))) {
                value = std::clamp(std::nearbyint(value), -127.0F, 127.0F);
            }
        }};
    });
}

Scaling evenScaling(const Assembly& assembly, const TensorPtr& scales) {
    const std::optional<Scaling> scaling = Scaling::evenly(assembly.shape(), scales);
    assembly.require(scaling.has_value(), "its scales do not fit its shape");
    return scaling.value_or(Scaling());
}

TensorPtr decodeW4A8(Assembly& assembly, const TensorPtr& codes) {
    const TensorPtr stored = assembly.part("_s_rel");
    const TensorPtr codebook = assembly.optionalPart("_codebook");
    assembly.requireKnown(!codebook || codebook->elements() == 16, "a codebook that is not of 16 values");
    Scaling inner = evenScaling(
        assembly, stored->dtype() == DType::U8 ? viewOfBytes(stored, 0, DType::F8E4M3, stored->shape()) : stored);
    inner.commonZero = codebook ? 0 : 8;
    TensorPtr values =
        scaledTensor(roundedToInt8(scaledTensor(codebook ? lookedUpCodes(codes, codebook) : codes, inner)),
                     evenScaling(assembly, assembly.scales("_s_channel")));
    const TensorPtr correction = assembly.optionalPart("_correction");
    if (!correction) {
        return values;
    }
    assembly.require(correction->shape().size() == 2, "its correction does not fit its shape");
    const TensorPtr one = memoryTensor(DType::U8, {1}, "\1");
    Scaling shifted = evenScaling(assembly, transposed(correction));
    shifted.offsets = std::exchange(shifted.scales, stridedView(one, shifted.scales->shape(), {0, 0}));
    return scaledTensor(values, shifted);
}

TensorPtr decodeComfyInt4(Assembly& assembly) {
    const TensorPtr bytes = assembly.part("");
    const TensorPtr codes = unpackedCodes(bytes, 4, checkedMul(bytes->shape().back(), 2));
    const bool isW4A4 = assembly.comfyLayer()->format == "convrot_w4a4";
    assembly.packing().type = isW4A4 ? "w4a4_convrot" : "w4a8_convrot";
    assembly.setShape(codes->shape());
    return assembly.withoutRotation(
        isW4A4 ? scaledTensor(signedCodes(codes, 4), evenScaling(assembly, assembly.scales("_scale")))
               : decodeW4A8(assembly, codes));
}

} // namespace

const Scheme comfyInt4Scheme{comfyInt4WeightOf,
                             {"", "_scale", "_s_rel", "_s_channel", "_codebook", "_correction", "comfy_quant"},
                             decodeComfyInt4};

} // namespace ws
