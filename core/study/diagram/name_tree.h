#pragma once

// The first stage of a model's structure: its modules, nested by their names and parts.

#include "model/model.h"

namespace ws {

/// How a block follows the one before it.
enum class FlowLink : uint8_t {
    Next,     ///< It takes that block's output
    Beside,   ///< It works in parallel, as a key projection does with a query's
    Sublayer, ///< It is next, and starts a layer's next sublayer
    Shortcut, ///< It takes the input of all the blocks before it, and is added to their output
};

struct NameNode {
    enum class Kind : uint8_t { Module, Container, Block, Component };

    Kind kind = Kind::Container;
    std::string name{};
    std::vector<NameNode> children{};
    std::vector<size_t> weights{};   ///< Of a module, the main one first. It has those of all its experts.
    std::vector<int64_t> experts{};  ///< For each of those, its expert's number. Empty unless they are separate.
    Part part{};                     ///< Of a module or a block, and the component of a component
    std::optional<int64_t> number{}; ///< As an entry of a list, such as a layer
    std::string list{};              ///< That list's name
    FlowLink link = FlowLink::Next;
    bool isTiedHead = false;

    bool isModule() const { return kind == Kind::Module; }
    /// Whether a numbered group, such as a layer, lies anywhere below it.
    bool holdsLayers() const;
};

/// In the model's order. It leaves out what is dropped, the optimizer's state, and modules without parameters.
NameNode buildNameTree(const Model& model, std::optional<size_t> tiedHead);

} // namespace ws
