#pragma once

#include "analysis/listing/arrangement.h"
#include "model/counts.h"

namespace ws {

/// A model as the tree lists it.
struct Listing {
    ModelPtr model;
    std::string title;
    ModuleTree tree;
    ParameterCounts counts;
    bool isStored = false; ///< Its tensors are those of the files, and the tree counts their elements
    double bitsPerParameter = 0;
    Arrangement whole{};               ///< Unfiltered and in natural order
    std::shared_ptr<ModelScan> scan{}; ///< The one part that changes: it fills in
};

using ListingPtr = std::shared_ptr<const Listing>;

ListingPtr listingOf(const ModelPtr& model);
/// Null where it would be the same.
ListingPtr storedListingOf(const Listing& listing);

} // namespace ws
