#pragma once

#include "model/adapter/lora_config.h"

namespace ws {

/// The tensors that adapt one module. Its factors are not empty, and fit each other and the optional two.
struct LoraModule {
    std::string name; ///< Without PEFT's prefix
    TensorPtr a;
    TensorPtr b;
    TensorPtr bias;       ///< Null without `lora_bias`
    TensorPtr magnitudes; ///< Null without DoRA
    bool isEmbedding = false;
    std::optional<double> scale{}; ///< Where no config gives it
};

/// Fails unless its tensors fit each other and the config.
void requireWholeModule(const Model& adapter, const LoraModule& module, const LoraConfig& config);

/// An adapter's tensors, sorted by what merging does with them. It points into the adapter.
struct LoraContents {
    /// Loaded into the base's own parameters, and so into all that are tied to those.
    std::vector<const Weight*> overwrites;
    std::vector<LoraModule> modules;
    /// Of `target_parameters` that stack experts. A layer's two have one name.
    std::vector<LoraModule> expertStacks;
    /// Of `modules_to_save`, which take the place of one name alone.
    std::vector<const Weight*> copies;
};

/// Fails for a tensor that is none of these.
LoraContents contentsOf(const Model& adapter, const LoraConfig& config);

} // namespace ws
