#pragma once

#include "model/counts.h"

namespace ws {

/// A model's weights grouped by the parts of their names. A module with one child shares its node.
struct ModuleTree {
    struct Node {
        std::string label;
        size_t parent = 0;
        size_t position = 0; ///< Among its parent's children
        std::vector<size_t> children{};
        std::optional<size_t> weight{}; ///< For a leaf, its index in the model
        int64_t parameters = 0;         ///< Of everything below it
    };

    std::vector<Node> nodes; ///< The first is the root, and each comes after its parent

    /// The whole name of a module or tensor.
    std::string nameOf(size_t node) const;
};

/// `count` gives what each weight adds to the nodes above it.
ModuleTree buildModuleTree(const Model& model, int64_t (*count)(const Weight&) = parametersIn);

} // namespace ws
