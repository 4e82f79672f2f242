#pragma once

#include "formats/pytorch/outline.h"

namespace ws {

struct TensorToPlace {
    std::string name;
    std::string origin; ///< The name of its weight in the source
    // What `placeTensors` finds at the origin:
    bool hadOwnPlace = false;
    bool tracksGradient = false;
    bool wasArray = false;
};

/// Gives each tensor a place whose path is its name, so that the file opens with the same names: the source's place of
/// that name, or else a new key in a dictionary on the way to it. Places that stay empty are taken out.
void placeTensors(Outline& outline, std::vector<TensorToPlace>& tensors);

} // namespace ws
