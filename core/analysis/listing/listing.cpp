#include "analysis/listing/listing.h"

#include <unordered_map>
#include <unordered_set>

namespace ws {

ModelPtr asStored(const Model& model) {
    Model stored = model;
    stored.weights.clear();
    for (const Weight& weight : model.weights) {
        const std::vector<StoredTensor>* parts = weight.packing    ? &weight.packing->parts
                                                 : weight.encoding ? &weight.encoding->parts
                                                                   : nullptr;
        if (parts == nullptr || parts->empty()) {
            stored.weights.push_back(weight);
            continue;
        }
        for (const StoredTensor& part : *parts) {
            stored.weights.push_back({"stored:" + partName(weight.id, part.name), partName(weight.name, part.name),
                                      Role::Part, part.values, part.values});
        }
    }
    std::ranges::sort(stored.weights, naturalLess, &Weight::name);
    return std::make_shared<const Model>(std::move(stored));
}

ModelPtr withEdits(const Model& listing, const Model& source, const Model& edited) {
    std::unordered_map<std::string_view, const Weight*> changed;
    std::unordered_set<std::string_view> dropped;
    for (size_t index = 0; index < source.weights.size(); ++index) {
        if (edited.weights[index].isDropped) {
            dropped.insert(source.weights[index].id);
        } else if (isEdited(edited.weights[index], source.weights[index])) {
            changed.emplace(source.weights[index].id, &edited.weights[index]);
        }
    }
    Model shown = listing;
    for (Weight& weight : shown.weights) {
        if (const auto found = changed.find(weight.id); found != changed.end()) {
            std::string name = std::move(weight.name);
            weight = *found->second;
            weight.name = std::move(name);
        }
        weight.isDropped = dropped.contains(weight.id);
    }
    return std::make_shared<const Model>(std::move(shown));
}

} // namespace ws
