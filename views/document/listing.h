#pragma once

#include "model/counts.h"
#include "model/module_tree.h"

namespace ws {

/// A model as the tree lists it.
struct Listing {
    ModelPtr model;
    std::string title;
    ModuleTree tree;
    ParameterCounts counts;
    bool isStored = false; ///< Its tensors are those of the files, and the tree counts their elements
};

using ListingPtr = std::shared_ptr<const Listing>;

} // namespace ws
