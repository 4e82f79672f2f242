#include "model/module_tree.h"

#include <numeric>

namespace ws {
namespace {

// Deeper names keep their remaining dots, which bounds the recursion.
constexpr int depthLimit = 24;

class Builder {
public:
    Builder(const Model& model, int64_t (*count)(const Weight&), ModuleTree& tree)
        : model_(model), count_(count), tree_(tree) {}

    /// Puts `weights`, whose names agree before `start`, below `parent`.
    void addChildren(size_t parent, const std::vector<size_t>& weights, size_t start, int depth) {
        const auto groups = groupByNextPart(weights, start, depth);
        for (const std::vector<size_t>& group : groups) {
            const std::string& name = model_.weights[group.front()].name;
            const size_t end = group.size() == 1 ? name.size() : sharedModuleEnd(group);
            const size_t node = tree_.nodes.size();
            tree_.nodes.push_back({name.substr(start, end - start), parent, tree_.nodes[parent].children.size()});
            tree_.nodes[parent].children.push_back(node);
            if (group.size() == 1) {
                tree_.nodes[node].weight = group.front();
                tree_.nodes[node].parameters = count_(model_.weights[group.front()]);
            } else {
                addChildren(node, group, end + 1, depth + 1);
            }
            tree_.nodes[parent].parameters = checkedAdd(tree_.nodes[parent].parameters, tree_.nodes[node].parameters);
        }
    }

private:
    std::vector<std::vector<size_t>> groupByNextPart(const std::vector<size_t>& weights, size_t start,
                                                     int depth) const {
        std::vector<std::vector<size_t>> groups;
        std::map<std::string_view, size_t> groupOf;
        for (const size_t weight : weights) {
            const std::string_view name = model_.weights[weight].name;
            const size_t dot = depth < depthLimit ? name.find('.', start) : std::string_view::npos;
            const size_t group = dot == std::string_view::npos
                                     ? groups.size()
                                     : groupOf.emplace(name.substr(0, dot), groups.size()).first->second;
            groups.resize(std::max(groups.size(), group + 1));
            groups[group].push_back(weight);
        }
        return groups;
    }

    /// The position of the last dot up to which all the names agree.
    size_t sharedModuleEnd(const std::vector<size_t>& group) const {
        std::string_view shared = model_.weights[group.front()].name;
        for (const size_t weight : group) {
            shared = {shared.begin(), std::ranges::mismatch(shared, model_.weights[weight].name).in1};
        }
        return shared.rfind('.');
    }

    const Model& model_;
    int64_t (*count_)(const Weight&);
    ModuleTree& tree_;
};

} // namespace

std::string ModuleTree::nameOf(size_t node) const {
    return nodes[node].parent == 0 ? nodes[node].label : nameOf(nodes[node].parent) + "." + nodes[node].label;
}

ModuleTree buildModuleTree(const Model& model, int64_t (*count)(const Weight&)) {
    ModuleTree tree{{ModuleTree::Node()}};
    std::vector<size_t> all(model.weights.size());
    std::iota(all.begin(), all.end(), 0);
    Builder(model, count, tree).addChildren(0, all, 0, 0);
    return tree;
}

} // namespace ws
