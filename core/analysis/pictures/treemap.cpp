#include "analysis/pictures/treemap.h"

#include <cmath>
#include <span>

namespace ws {
namespace {

class Tiler {
public:
    Tiler(const ModuleTree& tree, const std::vector<int64_t>& sizes) : tree_(tree), sizes_(sizes) {}

    /// Cuts strips off the longer side, each with as many children as keeps them nearest to square.
    void tileChildren(size_t parent, Box box) {
        std::vector<size_t> children = tree_.nodes[parent].children;
        std::erase_if(children, [&](size_t child) { return sizes_[child] == 0; });
        auto left = static_cast<double>(sizes_[parent]);
        for (std::span<const size_t> rest = children; !rest.empty() && box.width * box.height > 0;) {
            const bool isColumn = box.width >= box.height;
            const double side = isColumn ? box.height : box.width;
            const double scale = box.width * box.height / left;
            const auto [count, size] = bestStrip(rest, side, scale);
            const double thickness = size * scale / side;
            double along = 0;
            for (const size_t child : rest.first(count)) {
                const double length = side * static_cast<double>(sizes_[child]) / size;
                place(child, isColumn ? Box{box.x, box.y + along, thickness, length}
                                      : Box{box.x + along, box.y, length, thickness});
                along += length;
            }
            (isColumn ? box.x : box.y) += thickness;
            (isColumn ? box.width : box.height) -= thickness;
            left -= size;
            rest = rest.subspan(count);
        }
    }

    std::vector<TreemapTile> tiles;

private:
    /// Aspect ratios are weighted by area, so that a tiny bias does not decide the layout of the matrices beside it.
    std::pair<size_t, double> bestStrip(std::span<const size_t> nodes, double side, double scale) const {
        double size = 0;
        double squares = 0;
        double best = HUGE_VAL;
        for (size_t count = 0; count < nodes.size(); ++count) {
            const auto next = static_cast<double>(sizes_[nodes[count]]);
            const double typicalLength = side * (squares + next * next) / ((size + next) * (size + next));
            const double skew = std::abs(std::log((size + next) * scale / side / typicalLength));
            if (skew > best && next > size / 50 / static_cast<double>(count)) {
                return {count, size};
            }
            best = skew;
            size += next;
            squares += next * next;
        }
        return {nodes.size(), size};
    }

    void place(size_t node, Box box) {
        constexpr double smallestArea = 0.5;
        constexpr double smallestOpenSide = 12;
        if (box.width * box.height < smallestArea) {
            return;
        }
        const bool isOpen = !tree_.nodes[node].weight && (std::min(box.width, box.height) >= smallestOpenSide ||
                                                          tree_.nodes[node].children.size() <= 2);
        // A module that is almost entirely one tensor takes that tensor's label.
        const bool isOneTensor = std::ranges::any_of(tree_.nodes[node].children, [&](size_t child) {
            return tree_.nodes[child].weight && sizes_[child] > sizes_[node] - sizes_[node] / 10;
        });
        const bool hasTitle = isOpen && !isOneTensor && box.width >= 56 && box.height >= 4 * treemapTitleHeight;
        tiles.push_back({node, box, isOpen, hasTitle});
        if (isOpen) {
            const double edge = hasTitle ? 2 : 0;
            const double top = hasTitle ? treemapTitleHeight : 0;
            tileChildren(node, {box.x + edge, box.y + top, box.width - 2 * edge, box.height - top - edge});
        }
    }

    const ModuleTree& tree_;
    const std::vector<int64_t>& sizes_;
};

} // namespace

std::vector<int64_t> nodeSizes(const ModuleTree& tree, const Model& model, bool inBytes) {
    std::vector<int64_t> sizes(tree.nodes.size());
    for (size_t node = tree.nodes.size(); node-- > 1;) {
        if (const std::optional<size_t> index = tree.nodes[node].weight) {
            sizes[node] = inBytes ? model.weights[*index].storedBytes() : tree.nodes[node].parameters;
        }
        sizes[tree.nodes[node].parent] += sizes[node];
    }
    return sizes;
}

std::vector<std::optional<double>> nodeValues(const ModuleTree& tree,
                                              const std::vector<std::optional<double>>& byWeight, Rollup rollup) {
    std::vector<std::optional<double>> values(tree.nodes.size());
    std::vector<double> masses(tree.nodes.size());
    for (size_t node = tree.nodes.size(); node-- > 1;) {
        if (const std::optional<size_t> index = tree.nodes[node].weight) {
            values[node] = byWeight[*index];
            masses[node] = static_cast<double>(tree.nodes[node].parameters);
        }
        const std::optional<double> value = values[node];
        const size_t parent = tree.nodes[node].parent;
        if (!value || masses[node] == 0) {
            continue;
        }
        const double known = values[parent].value_or(*value);
        if (rollup == Rollup::OfLargest) {
            values[parent] = masses[node] > masses[parent] ? *value : known;
            masses[parent] = std::max(masses[parent], masses[node]);
        } else {
            masses[parent] += masses[node];
            values[parent] = rollup == Rollup::Highest ? std::max(known, *value)
                                                       : std::lerp(known, *value, masses[node] / masses[parent]);
        }
    }
    return values;
}

std::vector<TreemapTile> layOutTreemap(const ModuleTree& tree, const std::vector<int64_t>& sizes, size_t root,
                                       Box box) {
    Tiler tiler(tree, sizes);
    tiler.tileChildren(root, box);
    return std::move(tiler.tiles);
}

} // namespace ws
