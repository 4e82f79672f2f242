#include "edit/prune/stack.h"

#include "base/error.h"

namespace ws {

TensorPtr PruningStack::add(PruningMethod method, TensorPtr values) {
    if (!methods_.empty() && method.tensorName != tensorName()) {
        fail("A method for '{}' cannot join those that prune '{}'; give each tensor its own.", method.tensorName,
             tensorName());
    }
    unpruned_ = methods_.empty() ? values : unpruned_;
    return std::make_shared<PrunedTensor>(std::move(values), methods_.emplace_back(std::move(method)).pruner);
}

} // namespace ws
