// bitsandbytes' LLM.int8 keeps int8 codes under the weight's name, and each row's largest magnitude in `SCB`.

#include "model/packed/assembly.h"
#include "model/packed/linear_tensor.h"

namespace ws {
namespace {

std::string int8WeightOf(const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings& settings) {
    const std::string& name = tensor.name;
    const bool isCodes = tensor.values->dtype() == DType::I8 && lastPart(name) == "weight" &&
                         (isTrue(member(settings.config, "load_in_8bit")) ||
                          pool.find(siblingOf(name, "weight_format")) || pool.hasEnding("SCB"));
    return isCodes ? name : "";
}

TensorPtr decodeInt8(Assembly& assembly) {
    const TensorPtr codes = assembly.part("");
    assembly.packing().type = "llm_int8";
    assembly.setShape(codes->shape());
    const TensorPtr maxima = assembly.scales("SCB");
    assembly.require(codes->shape().size() == 2 && maxima->shape() == Shape{codes->shape()[0]},
                     "its scales do not fit its shape");
    // Old releases could save the codes in the tiled order of a GPU's kernels.
    const TensorPtr order = assembly.optionalPart("weight_format");
    assembly.requireKnown(!order || (order->elements() == 1 && readAllIntegers(assembly.job(), *order).front() == 0),
                          "codes that are tiled for a GPU");
    Scaling scaling = assembly.scalingBy(maxima);
    scaling.factor = llmInt8Step;
    const TensorPtr fast = linearTensor(LinearType::LlmInt8, codes, codes->shape(), scaling);
    return fast ? fast : scaledTensor(codes, scaling);
}

} // namespace

const Scheme llmInt8Scheme{int8WeightOf, {"", "SCB", "weight_format"}, decodeInt8};

} // namespace ws
