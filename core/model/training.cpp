#include "model/training.h"

#include "model/counts.h"

#include <numeric>
#include <unordered_map>

namespace ws {

TrainingChoice::TrainingChoice(const Model& model, const ModuleTree& tree)
    : model_(model), tree_(tree), owners_(model.weights.size()) {
    std::iota(owners_.begin(), owners_.end(), 0);
    std::unordered_multimap<std::string_view, size_t> tied;
    for (size_t index = 0; index < owners_.size(); ++index) {
        if (!model.weights[index].tiedTo.empty()) {
            tied.emplace(model.weights[index].tiedTo, index);
        }
    }
    for (size_t index = 0; index < owners_.size() && !tied.empty(); ++index) {
        for (auto [other, end] = tied.equal_range(model.weights[index].id); other != end; ++other) {
            owners_[other->second] = index;
        }
    }
    reset();
}

void TrainingChoice::reset() {
    trains_.clear();
    std::ranges::transform(model_.weights, std::back_inserter(trains_), trainsAsSaved);
    recount();
}

void TrainingChoice::setTrains(size_t node, bool trains) {
    for (std::vector<size_t> open{node}; !open.empty();) {
        const ModuleTree::Node& next = tree_.nodes[open.back()];
        open.pop_back();
        open.insert(open.end(), next.children.begin(), next.children.end());
        if (next.weight && canTrain(model_.weights[*next.weight])) {
            trains_[owners_[*next.weight]] = trains;
        }
    }
    recount();
}

void TrainingChoice::recount() {
    tallies_.assign(tree_.nodes.size(), {});
    trainable_ = 0;
    // Children come after their parent.
    for (size_t index = tree_.nodes.size(); index-- > 1;) {
        const ModuleTree::Node& node = tree_.nodes[index];
        if (node.weight && canTrain(model_.weights[*node.weight])) {
            const bool trains = trains_[owners_[*node.weight]];
            tallies_[index] = {1, trains ? 1 : 0};
            trainable_ += trains ? node.parameters : 0;
        }
        tallies_[node.parent].able += tallies_[index].able;
        tallies_[node.parent].training += tallies_[index].training;
    }
}

TrainingChoice::State TrainingChoice::stateOf(size_t node) const {
    const auto [able, training] = tallies_[node];
    return able == 0         ? State::CannotTrain
           : training == 0   ? State::Frozen
           : training < able ? State::Mixed
                             : State::Trains;
}

bool TrainingChoice::isAsSaved() const {
    return std::ranges::equal(trains_, model_.weights, {}, {}, trainsAsSaved);
}

} // namespace ws
