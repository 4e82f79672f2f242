#include "memory/training_state.h"

namespace ws {
namespace {

constexpr int64_t floatBytes = 4;

/// bitsandbytes leaves small tensors in float32, and gives each block of the others a scale.
int64_t blockwiseBytes(int64_t elements) {
    constexpr int64_t fewestQuantized = 4096;
    constexpr int64_t block = 256;
    return elements < fewestQuantized ? elements * floatBytes
                                      : checkedAdd(elements, ceilDiv(elements, block) * floatBytes);
}

int64_t factoredValues(const LoadedParameter& parameter) {
    const Shape& shape = parameter.shape;
    const int64_t elements = parameter.elements();
    return shape.size() < 2 || elements == 0 ? elements
                                             : checkedAdd(elements / shape.back(), elements / shape[shape.size() - 2]);
}

} // namespace

int64_t gradientBytes(const LoadedParameter& parameter) {
    if (!parameter.trains) {
        return 0;
    }
    return parameter.floatType ? checkedMul(parameter.elements(), bytesOf(*parameter.floatType)) : parameter.bytes;
}

int64_t optimizerBytes(const LoadedParameter& parameter, const TrainingRequest& training) {
    if (!parameter.trains) {
        return 0;
    }
    const bool hasMaster = training.precision.keepsMasterCopy && parameter.floatType != DType::F32;
    const int64_t master = hasMaster ? checkedMul(parameter.elements(), floatBytes) : 0;
    int64_t moment = hasMaster ? master : gradientBytes(parameter);
    if (training.optimizer.state == Optimizer::State::Blockwise8Bit) {
        moment = blockwiseBytes(parameter.elements());
    } else if (training.optimizer.state == Optimizer::State::Factored) {
        moment = checkedMul(factoredValues(parameter), floatBytes);
    }
    return checkedAdd(master, checkedMul(training.optimizer.moments, moment));
}

int64_t dataParallelShare(const LoadedParameter& parameter, int64_t bytes, int64_t degree) {
    const int64_t rows = parameter.shape.empty() ? 1 : std::max<int64_t>(parameter.shape.front(), 1);
    return degree == 1 ? bytes : ceilDiv(checkedMul(bytes, ceilDiv(rows, degree)), rows);
}

void GatheredLayers::add(const LoadedParameter& parameter) {
    if (parameter.layer) {
        layerWeights_[{parameter.stack, *parameter.layer}] += parameter.bytes;
        layerGradients_[{parameter.stack, *parameter.layer}] += gradientBytes(parameter);
    } else {
        outside_ += parameter.bytes + gradientBytes(parameter);
    }
}

int64_t GatheredLayers::peakBytes() const {
    int64_t largest = 0;
    for (const auto& [layer, bytes] : layerWeights_) {
        largest = std::max(largest, (layerWeights_.size() > 1 ? 2 : 1) * bytes + layerGradients_.at(layer));
    }
    return outside_ + largest;
}

} // namespace ws
