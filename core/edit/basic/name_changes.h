#pragma once

#include "model/model.h"

#include <set>

namespace ws {

/// What steps dropped or renamed, by position. Fitting a model to its target does both too, and is not recorded here.
struct NameChanges {
    std::set<size_t> dropped;
    std::map<size_t, std::string> formerNames; ///< As they were before the first step

    bool empty() const { return dropped.empty() && formerNames.empty(); }

    /// Leaves a plain, untied buffer under its former name, which no later step takes for a part of the model.
    /// Names that were tied to it keep their values, and stay tied to each other.
    void drop(Model& model, const std::vector<size_t>& indices);
    void drop(Model& model, size_t index) { drop(model, std::vector{index}); }
    void rename(Model& model, size_t index, std::string name);
};

/// Whether its layer's number, or any other in its name, is no longer the one that it was opened with.
bool isRenumbered(const Weight& weight);

} // namespace ws
