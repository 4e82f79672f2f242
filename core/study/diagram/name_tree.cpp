#include "study/diagram/name_tree.h"

#include <unordered_map>

namespace ws {
namespace {

using NodeKind = NameNode::Kind;
using Words = std::vector<std::string>;

/// A weight, its bias and its buffers share it. A bare parameter is a module of its own.
std::string moduleNameOf(const Weight& weight) {
    const std::string_view leaf = lastPart(weight.name);
    if (leaf.ends_with("proj_bias") || leaf.ends_with("proj_weight")) {
        return weight.name.substr(0, weight.name.rfind('_'));
    }
    // Elsewhere a "gamma" scales a layer's output.
    const bool isOfNorm = isOneOf(leaf, {"gamma", "beta"}) && contains(lowerCase(weight.name), "norm");
    const bool isAttribute = weight.role == Role::Buffer || leaf.starts_with("weight") || leaf == "bias" || isOfNorm;
    return isAttribute && leaf.size() + 1 < weight.name.size() ? moduleOf(weight.name) : weight.name;
}

struct NamedModule {
    std::string name;
    std::vector<size_t> weights{};
};

std::vector<NamedModule> modulesOf(const Model& model) {
    const bool hasParameters = std::ranges::any_of(model.weights, isParameter, &Weight::role);
    const auto standing = [&](size_t index) {
        const Weight& weight = model.weights[index];
        return std::tuple(isParameter(weight.role), weight.role != Role::Bias, weight.values->elements());
    };
    std::vector<NamedModule> modules;
    std::unordered_map<std::string, size_t> positions;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (weight.isDropped || (hasParameters && weight.role > Role::Buffer)) {
            continue;
        }
        const auto [position, isNew] = positions.try_emplace(moduleNameOf(weight), modules.size());
        std::vector<size_t>& own =
            (isNew ? modules.emplace_back(NamedModule{position->first}) : modules[position->second]).weights;
        own.push_back(index);
        if (standing(index) > standing(own.front())) {
            std::swap(own.front(), own.back());
        }
    }
    std::erase_if(modules, [&](const NamedModule& module) {
        return hasParameters && !isParameter(model.weights[module.weights.front()].role);
    });
    return modules;
}

Words wordsOf(const std::string& name) {
    // The tree is walked by recursion.
    constexpr size_t deepest = 16;
    Words words = split(name, '.');
    if (words.size() > deepest) {
        words[deepest - 1] = join({words.begin() + deepest - 1, words.end()}, ".");
        words.resize(deepest);
    }
    return words.empty() ? Words{name} : words;
}

/// The position of the layer's number: in the innermost list that is named like one of layers, or else the outermost.
std::optional<size_t> layerNumberIn(const Words& words) {
    std::optional<size_t> found;
    for (size_t at = 0; at + 1 < words.size(); ++at) {
        const std::string_view list = at > 0 ? std::string_view(words[at - 1]) : "";
        if (parseSize(words[at]) && !list.ends_with("experts") &&
            (!found || contains(list, "layer") || contains(list, "block") || list == "attentions")) {
            found = at;
        }
    }
    return found;
}

/// Empty for a module that lies directly in its layer, as a norm before a block does.
std::string_view blockTitleOf(const Part& part, const Words& withinLayer) {
    static constexpr auto titles =
        std::to_array<std::string_view>({"", "", "Attention", "Cross-attention", "Recurrent", "MLP", "Experts",
                                         "Shared experts", "", "Layer input", ""});
    const bool isOuterNorm =
        part.slot == Slot::Norm && withinLayer.size() == 1 &&
        isOneOf(withinLayer.front(), {"attn_norm", "attn_norm_2", "attn_output_norm", "attn_post_norm", "ffn_norm"});
    return isOuterNorm ? "" : titles[static_cast<size_t>(part.block)];
}

class TreeBuilder {
public:
    explicit TreeBuilder(const Model& model)
        : model_(model), folders_(model.container.components),
          hasTowers_(folders_.empty() && std::ranges::any_of(model.weights, [](const Weight& weight) {
                         return weight.part.component != Component::Main;
                     })) {}

    void add(const NamedModule& module) {
        const Part& part = model_.weights[module.weights.front()].part;
        Words words = wordsOf(module.name);
        enterComponent(part);
        const std::optional<size_t> layer = layerNumberIn(words);
        const auto inner = words.begin() + (layer ? static_cast<ptrdiff_t>(*layer) + 1 : 0);
        const bool isRouted = part.block == Block::Experts;
        const std::string_view title = layer || isRouted ? blockTitleOf(part, {inner, words.end()}) : "";
        const bool isFlattened = !title.empty() || (layer && (part.block == Block::Router || part.isKnown));
        const auto own = isFlattened ? inner : words.end() - 1;
        for (auto word = words.begin(); word != own; ++word) {
            const bool isFolder = word == words.begin() && std::ranges::count(folders_, *word) > 0;
            enter(isFolder ? NodeKind::Component : NodeKind::Container, *word, {});
        }
        if (!title.empty()) {
            enter(NodeKind::Block, std::string(title), part);
        }
        Words rest(own, words.end());
        const auto expert =
            std::ranges::find_if(rest, [](const std::string& word) { return parseSize(word).has_value(); });
        const int64_t number = isRouted && expert != rest.end() ? parseSize(*expert).value_or(-1) : -1;
        if (number >= 0) {
            rest.erase(expert);
        }
        if (part.block == Block::Router && rest.size() > 1 && contains(rest.front(), "moe")) {
            rest.erase(rest.begin());
        }
        enter(NodeKind::Module, join(rest, "."), part);
        node_->weights.insert(node_->weights.end(), module.weights.begin(), module.weights.end());
        if (number >= 0 || !node_->experts.empty()) {
            node_->experts.resize(node_->weights.size() - module.weights.size(), -1);
            node_->experts.resize(node_->weights.size(), number);
        }
    }

    void addTiedHead(size_t embedding) {
        enterComponent({});
        NameNode& head = node_->children.emplace_back(NameNode{NodeKind::Module, "head"});
        head.weights = {embedding};
        head.part = {Block::Head, Slot::Logits};
        head.isTiedHead = true;
    }

    NameNode finish() { return std::move(root_); }

private:
    void enterComponent(const Part& part) {
        static constexpr std::array titles{"Language model", "Vision tower", "Audio tower", "Projector",
                                           "Draft layers"};
        node_ = &root_;
        path_.clear();
        if (hasTowers_) {
            enter(NodeKind::Component, titles[static_cast<size_t>(part.component)], {.component = part.component});
        }
    }

    void enter(NodeKind kind, const std::string& name, const Part& part) {
        path_ += fmt::format("{}:{}:{}", static_cast<int>(kind), name.size(), name);
        const auto [position, isNew] = positions_.try_emplace(path_, node_->children.size());
        if (isNew) {
            node_->children.push_back({.kind = kind, .name = name, .part = part, .number = parseSize(name)});
        }
        node_ = &node_->children[position->second];
    }

    const Model& model_;
    const std::vector<std::string>& folders_;
    bool hasTowers_;
    NameNode root_;
    NameNode* node_ = &root_;
    std::string path_; ///< Identifies `node_`
    std::unordered_map<std::string, size_t> positions_;
};

} // namespace

bool NameNode::holdsLayers() const {
    return std::ranges::any_of(
        children, [](const NameNode& child) { return (child.number && !child.isModule()) || child.holdsLayers(); });
}

NameNode buildNameTree(const Model& model, std::optional<size_t> tiedHead) {
    TreeBuilder builder(model);
    for (const NamedModule& module : modulesOf(model)) {
        builder.add(module);
    }
    if (tiedHead && !model.weights[*tiedHead].isDropped) {
        builder.addTiedHead(*tiedHead);
    }
    return builder.finish();
}

} // namespace ws
