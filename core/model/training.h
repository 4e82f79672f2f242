#pragma once

#include "model/module_tree.h"

namespace ws {

/// Which weights would train, as a person freezes and unfreezes modules. The model and tree outlive it.
class TrainingChoice {
public:
    enum class State : uint8_t { CannotTrain, Frozen, Mixed, Trains };

    /// Starts as the model was saved.
    TrainingChoice(const Model& model, const ModuleTree& tree);

    /// Both names of a tied weight change together.
    void setTrains(size_t node, bool trains);
    void reset();

    State stateOf(size_t node) const;
    int64_t trainable() const { return trainable_; }
    bool isAsSaved() const;

private:
    struct Tally {
        int64_t able = 0;
        int64_t training = 0;
    };

    void recount();

    const Model& model_;
    const ModuleTree& tree_;
    std::vector<size_t> owners_; ///< For each weight, itself or the one that it is tied to
    std::vector<bool> trains_;
    std::vector<Tally> tallies_; ///< Of the weights below each node
    int64_t trainable_ = 0;
};

} // namespace ws
