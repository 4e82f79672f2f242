#pragma once

#include "model/model.h"

namespace ws {

/// The weights that play one part in each block of a stack, such as every layer's query projection.
struct WeightKind {
    struct Member {
        int64_t depth; ///< Counts the stack's blocks from 0, across stages. Experts share one.
        size_t weight;
    };

    std::string label;
    Role role;
    std::vector<Member> members; ///< By depth
};

/// The kinds of the parameters in numbered blocks, in the model's order.
std::vector<WeightKind> kindsByDepth(const Model& model);

} // namespace ws
