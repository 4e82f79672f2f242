#include "model/counts.h"

#include "model/dimensions.h"

#include <unordered_map>

namespace ws {
namespace {

/// Whatever the experts' layout, a token passes through the same share of their parameters.
std::optional<int64_t> activeParameters(const Model& model, int64_t total, int64_t routed) {
    if (routed == 0) {
        return total;
    }
    std::map<Dimension, int64_t> stated = statedDimensions(model);
    const int64_t experts = stated[Dimension::Experts];
    const int64_t chosen = stated[Dimension::ActiveExperts];
    if (chosen < 1 || chosen > experts) {
        return std::nullopt;
    }
    return total - routed / experts * (experts - chosen);
}

std::string groupOf(const Weight& weight, Grouping grouping) {
    if (grouping == Grouping::Module) {
        return withoutNumbers(std::string_view(weight.name).substr(0, weight.name.rfind('.')));
    }
    if (grouping == Grouping::Part) {
        const std::string name = nameOfPart(weight.part);
        return name.empty() ? "other" : name;
    }
    return grouping == Grouping::Role ? std::string(roleName(weight.role)) : weight.typeName();
}

} // namespace

double ParameterCounts::trainablePercent() const {
    return total == 0 ? 0 : 100 * static_cast<double>(trainable) / static_cast<double>(total);
}

int64_t parametersIn(const Weight& weight) {
    return isParameter(weight.role) && weight.tiedTo.empty() && !weight.sharesParameter ? weight.values->elements() : 0;
}

bool canTrain(const Weight& weight) {
    const NumberKind kind = elementType(weight.values->dtype()).kind;
    return isParameter(weight.role) && !weight.isQuantized() &&
           (kind == NumberKind::Float || kind == NumberKind::Complex);
}

bool trainsAsSaved(const Weight& weight) {
    return canTrain(weight) && weight.requiresGrad.value_or(true);
}

ParameterCounts countParameters(const Model& model) {
    ParameterCounts counts;
    bool allFlagged = true;
    int64_t routed = 0;
    for (const Weight& weight : model.weights) {
        const int64_t parameters = parametersIn(weight);
        counts.total = checkedAdd(counts.total, parameters);
        counts.trainable += trainsAsSaved(weight) ? parameters : 0;
        routed += weight.part.block == Block::Experts && weight.part.slot != Slot::Norm ? parameters : 0;
        allFlagged = allFlagged && (parameters == 0 || weight.requiresGrad.has_value());
    }
    counts.active = activeParameters(model, counts.total, routed);
    counts.trainableBasis = model.isAdapter ? "adapter" : allFlagged && counts.total > 0 ? "flags" : "assumed";
    return counts;
}

double bitsPerWeight(int64_t bytes, int64_t elements) {
    return elements == 0 ? 0 : 8 * static_cast<double>(bytes) / static_cast<double>(elements);
}

std::vector<Share> breakDown(const Model& model, Grouping grouping) {
    std::vector<Share> shares;
    std::unordered_map<std::string, size_t> positions;
    for (const Weight& weight : model.weights) {
        if (!isParameter(weight.role) || !weight.tiedTo.empty()) {
            continue;
        }
        const auto [position, isNew] = positions.try_emplace(groupOf(weight, grouping), shares.size());
        Share& share = isNew ? shares.emplace_back(Share{position->first}) : shares[position->second];
        ++share.tensors;
        share.parameters = checkedAdd(share.parameters, parametersIn(weight));
        share.trainable += trainsAsSaved(weight) ? parametersIn(weight) : 0;
        share.bytes = checkedAdd(share.bytes, weight.storedBytes());
    }
    std::ranges::stable_sort(shares, std::greater(), &Share::parameters);
    return shares;
}

int64_t parameterBytes(const Model& model) {
    int64_t bytes = 0;
    for (const Weight& weight : model.weights) {
        bytes = checkedAdd(bytes, parametersIn(weight) > 0 ? weight.storedBytes() : 0);
    }
    return bytes;
}

int64_t weightFileBytes(const Model& model) {
    int64_t bytes = 0;
    for (const InputFilePtr& file : model.container.weightFiles) {
        bytes = checkedAdd(bytes, file->size());
    }
    return bytes;
}

} // namespace ws
