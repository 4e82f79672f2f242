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
};

/// An adapter's tensors, sorted by what merging does with them. It points into the adapter.
struct LoraContents {
    /// Loaded into the base's own parameters, and so into all that are tied to those.
    std::vector<const Weight*> overwrites;
    std::vector<LoraModule> modules;
    /// Of `modules_to_save`, which take the place of one name alone.
    std::vector<const Weight*> copies;
};

/// Fails for a tensor that is none of these.
LoraContents contentsOf(const Model& adapter, const LoraConfig& config);

} // namespace ws
