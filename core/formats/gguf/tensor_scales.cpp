#include "formats/gguf/tensor_scales.h"

#include "tensor/quantized.h"

namespace ws {

void applyTensorScales(Checkpoint& checkpoint) {
    constexpr std::string_view leaf = "weight";
    std::map<std::string, StoredTensor*> byModule;
    for (StoredTensor& tensor : checkpoint.tensors) {
        if (tensor.encoding && tensor.encoding->type == "nvfp4" && lastPart(tensor.name) == leaf) {
            byModule[tensor.name.substr(0, tensor.name.size() - leaf.size())] = &tensor;
        }
    }
    for (StoredTensor& side : checkpoint.tensors) {
        const auto found = byModule.find(side.name.substr(0, side.name.rfind('.') + 1));
        if (found == byModule.end() || std::ranges::count(ggufScaleLeaves, lastPart(side.name)) == 0) {
            continue;
        }
        side.use = StoredTensor::Use::Buffer;
        if (StoredTensor& weight = *found->second;
            lastPart(side.name) == ggufScaleLeaves.front() && weight.values->whyUnreadable().empty()) {
            const std::optional<Scaling> scaling = Scaling::evenly(weight.values->shape(), side.values);
            weight.values = scaling ? scaledTensor(weight.values, *scaling)
                                    : undecodedTensor(checkpoint.container.path, weight.name, weight.values->shape(),
                                                      "its scale does not fit its shape");
        }
    }
}

} // namespace ws
