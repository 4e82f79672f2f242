#include "document/listing.h"

#include "analysis/listing/listing.h"
#include "formats/stores/stores.h"

namespace ws {
namespace {

ListingPtr completed(Listing listing) {
    listing.scan = std::make_shared<ModelScan>(listing.model);
    listing.whole = arrange(listing.tree, {listing.model, listing.scan}, WeightFilter(""), {});
    return std::make_shared<const Listing>(std::move(listing));
}

} // namespace

ListingPtr listingOf(const ModelPtr& model) {
    const ParameterCounts counts = countParameters(*model);
    return completed({model, modelTitle(model->container.path), buildModuleTree(*model), counts, false,
                      bitsPerWeight(parameterBytes(*model), counts.total)});
}

ListingPtr storedListingOf(const Listing& listing) {
    if (std::ranges::none_of(listing.model->weights,
                             [](const Weight& weight) { return weight.packing || weight.encoding; })) {
        return nullptr;
    }
    const ModelPtr stored = asStored(*listing.model);
    const auto elementsOf = [](const Weight& weight) { return weight.values->elements(); };
    return completed({stored, listing.title, buildModuleTree(*stored, elementsOf), {}, true});
}

} // namespace ws
