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
    Key keySoFar{}; ///< Of a language model: equal keys give equal outputs, from the tokens up to here

    /// Roughly, since a token uses only a few of the experts.
    int64_t weightsPerToken() const;
};

/// Composes each layer as the description's `sublayers` say.
std::vector<NetworkLayer> composeLayers(ModuleTable& table);

} // namespace ws
