#pragma once

// What the steps that change a model's structure know of its layers.

#include "edit/draft.h"

#include <array>

namespace ws {

/// One row of the table of layer layouts: an architecture's names for its layers and their sizes.
struct LayerLayout {
    std::string_view modelType;
    std::string_view list = "layers"; ///< The module whose numbered children are the layers
    /// Within a layer, the linear modules with an output for each of the MLP's hidden channels. The second may be
    /// empty.
    std::array<std::string_view, 2> expanding{"mlp.gate_proj", "mlp.up_proj"};
    std::string_view contracting = "mlp.down_proj"; ///< And the one with an input for each
    const char* depthKey = "num_hidden_layers";
    const char* widthKey = "intermediate_size";
    /// What an absent `max_window_layers` means. Zero where there is no such setting.
    int64_t fullAttentionLayers = 0;
};

struct LayerStack {
    /// A layer's weights, by their names within it, as positions in the model.
    using Layer = std::map<std::string, size_t, std::less<>>;

    const LayerLayout* layout = nullptr;
    std::string prefix; ///< What precedes a layer's number, such as "model.layers."
    std::vector<Layer> layers;
};

/// Fails unless the architecture is in the table and its config agrees with its weights. `action` follows "cannot".
LayerStack findLayerStack(const Model& model, std::string_view action);

/// An optimizer's state and an averaged copy keep the old structure.
void warnOfTrainingState(Draft& draft);

} // namespace ws
