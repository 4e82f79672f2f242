#include "formats/pytorch/placing.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/pytorch/pickled.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace ws {
namespace {

using Node = OutlineNode;
using Position = std::list<Node>::iterator;

/// The outline's places and dictionaries, by name.
class Index {
public:
    struct Place {
        Node* node;
        Node* parent;
        Position position;
    };

    explicit Index(Node& root) : root_(&root) { add(root, nullptr, {}); }

    const Place* place(const std::string& name) const {
        const auto found = places_.find(name);
        return found == places_.end() ? nullptr : &found->second;
    }

    /// A weight that was saved with its pruning mask has that name no more.
    const Place* originOf(const TensorToPlace& tensor) const {
        const Place* own = place(tensor.origin);
        return own != nullptr ? own : place(tensor.origin + "_orig");
    }

    Node& deepestDictionaryFor(std::string name) const {
        for (size_t dot = name.rfind('.'); dot != std::string::npos; dot = name.rfind('.')) {
            name.resize(dot);
            if (const auto found = dictionaries_.find(name); found != dictionaries_.end() && !name.empty()) {
                return *found->second;
            }
        }
        return *root_;
    }

private:
    void add(Node& node, Node* parent, Position position) {
        if (node.kind == Node::Kind::Tensor) {
            places_.emplace(node.name, Place{&node, parent, position});
        } else if (node.isDictionary()) {
            dictionaries_.emplace(node.name, &node);
        }
        for (auto child = node.children.begin(); child != node.children.end(); ++child) {
            add(*child, &node, child);
        }
    }

    Node* root_;
    std::unordered_map<std::string, Place> places_;
    std::unordered_map<std::string, Node*> dictionaries_;
};

void turnIntoDictionary(Node& root) {
    Node dictionary{Node::Kind::Dictionary};
    if (root.kind == Node::Kind::Tensor) {
        root.key = pickled::text(root.name);
        dictionary.children.push_back(root);
    }
    int64_t position = 0;
    for (Node& child : root.children) {
        child.key = pickled::integer(position++);
        dictionary.children.push_back(std::move(child));
    }
    root = std::move(dictionary);
}

/// Beside its origin if its name allows, which keeps the order of a state dict.
void insert(const Index& index, const TensorToPlace& tensor, size_t number) {
    const Index::Place* origin = index.originOf(tensor);
    const bool staysBeside = origin != nullptr && origin->parent != nullptr && origin->parent->isDictionary() &&
                             (origin->parent->name.empty() || tensor.name.starts_with(origin->parent->name + "."));
    Node& parent = staysBeside ? *origin->parent : index.deepestDictionaryFor(tensor.name);
    const std::string key = tensor.name.substr(parent.name.empty() ? 0 : parent.name.size() + 1);
    parent.children.insert(
        staysBeside ? origin->position : parent.children.end(),
        {.kind = Node::Kind::Tensor, .name = tensor.name, .key = pickled::text(key), .tensor = number});
}

/// The one name that the dictionary's tensors all have in its place now. Empty if there is none.
std::string newNameOf(const Node& dictionary, const std::vector<TensorToPlace>& tensors) {
    std::set<std::string> names;
    for (const TensorToPlace& tensor : tensors) {
        if (tensor.origin.starts_with(dictionary.name + ".")) {
            const std::string rest = tensor.origin.substr(dictionary.name.size());
            names.insert(tensor.name.ends_with(rest) ? tensor.name.substr(0, tensor.name.size() - rest.size()) : "");
        }
    }
    return names.size() == 1 ? *names.begin() : "";
}

void replacePrefix(Node& node, size_t length, const std::string& prefix) {
    if (node.name.size() >= length) {
        node.name.replace(0, length, prefix);
    }
    for (Node& child : node.children) {
        replacePrefix(child, length, prefix);
    }
}

/// A dictionary whose key was renamed keeps all that it holds, plain values too.
void followRenames(Node& parent, std::vector<TensorToPlace>& tensors) {
    const std::string above = parent.name.empty() ? "" : parent.name + ".";
    for (Node& child : parent.children) {
        if (!parent.isDictionary() || !child.isDictionary() || child.name.empty()) {
            continue;
        }
        const std::string name = newNameOf(child, tensors);
        if (name == child.name) {
            continue;
        }
        const std::string key = name.starts_with(above) ? name.substr(above.size()) : "";
        if (key.empty() || std::ranges::count(parent.children, pickled::text(key), &Node::key) > 0) {
            followRenames(child, tensors);
            continue;
        }
        for (TensorToPlace& tensor : tensors) {
            if (tensor.origin.starts_with(child.name + ".")) {
                tensor.origin.replace(0, child.name.size(), name);
            }
        }
        child.key = pickled::text(key);
        replacePrefix(child, child.name.size(), name);
    }
}

bool hasTensors(const Node& node) {
    return node.tensor.has_value() || std::ranges::any_of(node.children, hasTensors);
}

/// Takes out what is empty within `node`, and tells whether `node` should go too.
bool tidy(Node& node, std::vector<std::string>& gaps) {
    const std::string stateKey = pickled::text("state");
    const bool isOptimizer = std::ranges::count(node.children, pickled::text("param_groups"), &Node::key) > 0;
    std::vector<std::string> ownGaps;
    bool anyLeft = node.kind == Node::Kind::Value || node.tensor.has_value();
    for (auto child = node.children.begin(); child != node.children.end();) {
        // An optimizer loads with no state for a parameter, but not with half of one, nor without the key.
        const bool isState = isOptimizer && child->key == stateKey && child->isDictionary();
        if (isState) {
            child->children.remove_if([](const Node& each) { return each.heldTensors && !hasTensors(each); });
        }
        const bool goes = tidy(*child, gaps) && !isState;
        anyLeft = anyLeft || !goes;
        if (goes && node.isDictionary()) {
            child = node.children.erase(child);
            continue;
        }
        if (goes) {
            ownGaps.push_back(child->name);
            *child = {.kind = Node::Kind::Value, .pickled = pickled::none()};
        }
        ++child;
    }
    const bool isSpent = !anyLeft && (node.heldTensors || node.standsIn);
    if (!isSpent) {
        gaps.insert(gaps.end(), ownGaps.begin(), ownGaps.end());
    }
    return isSpent;
}

[[noreturn]] void failAsTaken(const std::string& name) {
    fail("Two entries of the export would both be named '{}'; rename one.", name);
}

void requireDistinctKeys(const Node& node) {
    std::unordered_map<std::string_view, const Node*> owners;
    for (const Node& child : node.children) {
        if (const auto [owner, isNew] = owners.emplace(child.key, &child); !isNew && node.isDictionary()) {
            failAsTaken(child.name.empty() ? owner->second->name : child.name);
        }
        requireDistinctKeys(child);
    }
}

} // namespace

void placeTensors(Outline& outline, std::vector<TensorToPlace>& tensors) {
    Node& root = outline.root;
    if (std::ranges::any_of(tensors, [](const TensorToPlace& tensor) { return tensor.name != tensor.origin; })) {
        followRenames(root, tensors);
    }
    Index index(root);
    if (!root.isDictionary() && std::ranges::any_of(tensors, [&](const TensorToPlace& tensor) {
            return index.place(tensor.name) == nullptr;
        })) {
        outline.losses.emplace_back("The saved object becomes a dictionary, which can hold the new names.");
        turnIntoDictionary(root);
        index = Index(root);
    }
    std::unordered_set<std::string_view> names;
    for (size_t number = 0; number < tensors.size(); ++number) {
        TensorToPlace& tensor = tensors[number];
        if (!names.insert(tensor.name).second) {
            failAsTaken(tensor.name);
        }
        if (const Index::Place* origin = index.originOf(tensor)) {
            tensor.hadOwnPlace = true;
            tensor.tracksGradient = origin->node->tracksGradient;
            tensor.wasArray = origin->node->wasArray;
        }
        if (const Index::Place* place = index.place(tensor.name)) {
            place->node->tensor = number;
        } else {
            insert(index, tensor, number);
        }
    }
    std::vector<std::string> gaps;
    tidy(root, gaps);
    requireDistinctKeys(root);
    if (!gaps.empty()) {
        outline.losses.push_back(
            fmt::format("These become None, so that the rest of their list keeps its positions: {}.", listSome(gaps)));
    }
}

} // namespace ws
