#pragma once

#include "model/translation/tensor_table.h"

namespace ws {

/// What a translation does to a model's weights.
struct WeightRewriting {
    Architecture architecture; ///< Of the side in transformers' format
    FoundTensors found;
    std::vector<TensorForm> forms; ///< Of the result. A bias that was not found is zero.
    bool isToTransformers = false;
    std::vector<double> queryFactors{}; ///< For each layer, on the way to GGUF
    std::vector<bool> isEdited{};       ///< For each weight, whether a step has changed it. Empty if none has.
};

/// A weight that stays one tensor keeps its position. Those that are cut or joined stay as dropped `Role::Part`s, and
/// what is made of them comes last.
void rewriteWeights(Model& model, const WeightRewriting& rewriting);

} // namespace ws
