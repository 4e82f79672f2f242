#pragma once

#include "edit/structure/layer_stack.h"

namespace ws {

/// For each layer its new number, or nothing if it is dropped.
using Renumbering = std::vector<std::optional<int64_t>>;

/// The old numbers of the layers that stay, in order.
std::vector<int64_t> keptLayers(const Renumbering& numbers);

/// Rewrites whatever the model's configs say by a layer's number. Refuses where a layer that stays would change.
void renumberConfigs(Draft& draft, const Architecture& architecture, const LayerStack& stack,
                     const Renumbering& numbers);

} // namespace ws
