#pragma once

#include "base/file.h"

#include <functional>
#include <list>
#include <optional>
#include <vector>

namespace ws {

/// A part of what a PyTorch file holds, in the terms that `torch.load(weights_only=True)` accepts.
struct OutlineNode {
    enum class Kind : uint8_t { Value, Tensor, Dictionary, OrderedDictionary, List, Tuple };

    Kind kind = Kind::OrderedDictionary;
    std::string name{};    ///< The path to it, as tensors are named on opening
    std::string key{};     ///< Pickled, in a dictionary
    std::string pickled{}; ///< A value, or an ordered dictionary's attributes
    std::list<OutlineNode> children{};
    bool heldTensors = false; ///< In the source, at any depth
    bool standsIn = false;    ///< For an object that is not kept, whose tensors it takes
    bool tracksGradient = false;
    bool wasArray = false; ///< NumPy's
    /// Which of the tensors to be written goes here.
    std::optional<size_t> tensor{};

    bool isDictionary() const { return kind == Kind::Dictionary || kind == Kind::OrderedDictionary; }
};

/// A file's containers and plain values, with an empty place for each tensor. By default, an empty state dict.
struct Outline {
    OutlineNode root;
    std::vector<std::string> losses{};
};

/// Reads the pickle of a file that was opened as `pyTorchFormat`.
Outline readOutline(const InputFilePtr& file);

/// The pickle of a node. `tensorAt` is called in the order of the pickle, for the places that have a tensor.
std::string pickleOf(const OutlineNode& node, const std::function<std::string(size_t)>& tensorAt);

} // namespace ws
