#pragma once

#include "study/experiments/experiment.h"

namespace ws {

/// One model's experiments, under the state folder. Each is a file that is written whole or not at all, and its name is
/// another, so any number of programs can use the store at once without a lock.
class ExperimentStore {
public:
    struct Contents {
        std::vector<Experiment> experiments{}; ///< The oldest first
        std::vector<std::string> warnings{};   ///< For files that cannot be read, which stay as they are
    };

    /// Models with the same tensor names, shapes and types share a folder.
    explicit ExperimentStore(ModelPtr model);

    const fs::path& folder() const { return folder_; }
    /// Tells this model's values from those of another checkpoint, wherever either lies. It reads samples.
    std::string weightsHash(Job& job) const;
    /// Those of these weights, and of any that were at the model's path before.
    Contents read(Job& job) const;

    /// Replaces an earlier result of the same id, and keeps its name.
    void write(const Experiment& experiment) const;
    /// An empty name removes it.
    void rename(const std::string& id, const std::string& name) const;
    void remove(const std::string& id) const;

private:
    ModelPtr model_;
    fs::path folder_;
};

std::string hexOf(const Key& key);
/// As an experiment records it.
std::string recordedPathOf(const Model& model);

/// By its name, or the start of its id. Fails unless there is exactly one.
const Experiment& findExperiment(const std::vector<Experiment>& experiments, const std::string& nameOrId);

} // namespace ws
