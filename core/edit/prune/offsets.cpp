#include "edit/prune/offsets.h"

namespace ws {
namespace {

/// "bn1" and "norm1" for "conv1", "normalization" for "convolution", and "3" for "2".
std::vector<std::string> normNamesFor(const std::string& module) {
    const std::string own(lastPart(module));
    const std::string parent = module.substr(0, module.size() - own.size());
    if (const std::optional<int64_t> number = parseSize(own)) {
        return {parent + std::to_string(*number + 1)};
    }
    std::vector<std::string> names;
    for (const auto& [layer, norm] :
         {std::pair<std::string_view, const char*>{"convolution", "normalization"}, {"conv", "bn"}, {"conv", "norm"}}) {
        if (const size_t at = own.find(layer); at != std::string::npos) {
            names.push_back(parent + std::string(own).replace(at, layer.size(), norm));
        }
    }
    return names;
}

} // namespace

OffsetFinder::OffsetFinder(const Model& model) : model_(model) {
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const bool isStackedBias = weight.role == Role::Bias && weight.part.block == Block::Experts;
        if ((weight.values->shape().size() == 1 || isStackedBias) && isWideFloat(weight.values->dtype()) &&
            !weight.isDropped) {
            vectors_.emplace(weight.name, index);
            ties_[weight.ownerId()].push_back(index);
        }
    }
    normsComeFirst_ = std::ranges::any_of(model.weights, [&](const Weight& weight) {
        const Shape& shape = weight.values->shape();
        return weight.role == Role::Convolution && shape.size() > 2 && shape[0] != shape[1] &&
               findNorm(weight, shape[1]);
    });
}

std::optional<size_t> OffsetFinder::findVector(const std::string& name, int64_t length) const {
    const auto found = vectors_.find(name);
    const bool fits = found != vectors_.end() && model_.weights[found->second].values->elements() == length;
    return fits ? std::optional(found->second) : std::nullopt;
}

std::optional<std::string> OffsetFinder::findNorm(const Weight& weight, int64_t length) const {
    for (const std::string& norm : normNamesFor(moduleOf(weight.name))) {
        if (findVector(norm + ".running_mean", length)) {
            return norm;
        }
    }
    return std::nullopt;
}

std::vector<std::string> OffsetFinder::offsetNamesOf(const Weight& weight, int64_t channels) const {
    std::vector<std::string> names;
    if (weight.name.ends_with("weight")) {
        // Also "in_proj_bias" for "in_proj_weight".
        names.push_back(weight.name.substr(0, weight.name.rfind("weight")) + "bias");
    } else if (weight.part.block == Block::Experts) {
        names.push_back(weight.name + "_bias");
    }
    // A batch norm subtracts its mean, so its scale must go as well as its offset.
    if (const auto norm = findNorm(weight, channels); norm && !normsComeFirst_) {
        names.insert(names.end(), {*norm + ".weight", *norm + ".bias"});
    }
    return names;
}

std::set<size_t> OffsetFinder::offsetsOf(const TieGroup& group, int64_t channels) const {
    std::set<size_t> found;
    for (const size_t member : group) {
        for (const std::string& name : offsetNamesOf(model_.weights[member], channels)) {
            if (const std::optional<size_t> index = findVector(name, channels)) {
                const TieGroup& tied = ties_.at(model_.weights[*index].ownerId());
                found.insert(tied.begin(), tied.end());
            }
        }
    }
    return found;
}

} // namespace ws
