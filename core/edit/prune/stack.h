#pragma once

#include "edit/prune/pruner.h"

namespace ws {

struct PruningMethod {
    std::string tensorName;
    PrunerPtr pruner;
};

/// The methods that prune one tensor, in order, like PyTorch's PruningContainer. It starts empty and without a name.
class PruningStack {
public:
    /// The first method names the stack, and one for another tensor is an error. Returns `values` pruned by it.
    TensorPtr add(PruningMethod method, TensorPtr values);

    std::string tensorName() const { return methods_.empty() ? "" : methods_.front().tensorName; }
    /// What the first method was given. Null while there is none.
    const TensorPtr& unpruned() const { return unpruned_; }
    size_t size() const { return methods_.size(); }

private:
    std::vector<PruningMethod> methods_;
    TensorPtr unpruned_;
};

} // namespace ws
