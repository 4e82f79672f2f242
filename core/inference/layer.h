#pragma once

#include "inference/module.h"

namespace ws {

class ModuleTable;
struct Pass;

/// Blocks, with the norms and residual sums around them.
struct NetworkLayer {
    std::vector<Module> modules; ///< With any table that all layers read a part of
    /// Replaces the states' values.
    std::function<void(Pass&)> run;
};

/// Composes each layer as the description's `sublayers` say.
std::vector<NetworkLayer> composeLayers(ModuleTable& table);

} // namespace ws
