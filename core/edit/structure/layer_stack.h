#pragma once

// What the steps that change a model's structure know of its layers.

#include "architecture/architecture.h"
#include "edit/draft.h"

namespace ws {

/// Fails unless the model has a config, and its family a description. `action` follows "cannot".
Architecture requireArchitecture(const Model& model, std::string_view action);

struct LayerStack {
    /// A layer's weights, by their names within it, as positions in the model.
    using Layer = std::map<std::string, size_t, std::less<>>;

    std::string prefix; ///< What precedes a layer's number, such as "model.layers."
    std::vector<Layer> layers;
    std::vector<Layer> drafts{}; ///< Those numbered after the others, which predict further tokens
};

/// Of the language model, where there are towers too. Fails unless the config agrees with the weights.
LayerStack findLayerStack(const Model& model, const Architecture& architecture, Stack stack = Stack::Layers);

/// An optimizer's state and an averaged copy would keep the old structure, and no longer fit.
void dropTrainingState(Draft& draft);

} // namespace ws
