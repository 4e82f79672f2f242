#pragma once

#include "model/module_tree.h"

namespace ws {

struct Box {
    double x = 0;
    double y = 0;
    double width = 0;
    double height = 0;

    bool contains(double pointX, double pointY) const {
        return pointX >= x && pointX < x + width && pointY >= y && pointY < y + height;
    }
};

struct TreemapTile {
    size_t node;
    Box box;
    bool isOpen = false;   ///< A module whose children follow it. One that is too small is drawn as a single tile.
    bool hasTitle = false; ///< An open module with a strip for its name above its children
};

inline constexpr double treemapTitleHeight = 16;

/// For each node, the parameters or the stored bytes at and below it.
std::vector<int64_t> nodeSizes(const ModuleTree& tree, const Model& model, bool inBytes);

/// How a module gets a value from its children.
enum class Rollup : uint8_t { OfLargest, Highest, Mean };

/// For each node, from the values of the weights. A module counts only the parameters that have a value.
std::vector<std::optional<double>> nodeValues(const ModuleTree& tree,
                                              const std::vector<std::optional<double>>& byWeight, Rollup rollup);

/// Tiles `box` with what is below `root`, in the tree's order and as near square as that allows. Units are pixels.
std::vector<TreemapTile> layOutTreemap(const ModuleTree& tree, const std::vector<int64_t>& sizes, size_t root, Box box);

} // namespace ws
