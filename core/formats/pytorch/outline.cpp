#include "formats/pytorch/outline.h"

#include "formats/pytorch/numpy_values.h"
#include "formats/pytorch/pickled.h"
#include "formats/pytorch/reader.h"
#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/repickling.h"

#include <unordered_set>

namespace ws {
namespace {

using Kind = PickleValue::Kind;
using Form = PickleValue::Form;
using Node = OutlineNode;

std::string below(const std::string& name, std::string_view label) {
    return name.empty() ? std::string(label) : fmt::format("{}.{}", name, label);
}

std::string_view classOf(const PickleValue& value) {
    // Before protocol 2, and for some classes after it, the class is the first argument of a helper.
    if (value.calledName().starts_with("copy") && !value.arguments->items.empty()) {
        return value.arguments->items[0]->globalName();
    }
    return value.kind == Kind::Object ? value.calledName() : value.globalName();
}

/// No other report tells what was lost, so this one is longer than most.
std::string listMany(const std::vector<std::string>& names) {
    constexpr ptrdiff_t shown = 20;
    return std::ssize(names) <= shown
               ? join(names, ", ")
               : fmt::format("{} and {} more", join({names.begin(), names.begin() + shown}, ", "),
                             std::ssize(names) - shown);
}

bool tracksGradient(const PickleValue& tensor) {
    return contains(tensor.calledName(), "._rebuild_tensor_v") && tensor.arguments->items.size() > 4 &&
           tensor.arguments->items[4]->integer != 0;
}

class OutlineReader {
public:
    OutlineReader(const fs::path& path, int64_t pickleBytes) : path_(path), room_(spareBytes + 16 * pickleBytes) {}

    Outline read(const PickleValue& root) {
        Outline outline{nodeOf(root, "")};
        for (const auto& [names, loss] :
             {std::pair{&lost_, "are left out, all but their tensors, since weights_only could not load them"},
              {&converted_, "become plain dictionaries, numbers or tensors, so that weights_only can load them"},
              {&stripped_, "lose their own class or attributes"}}) {
            if (!names->empty()) {
                outline.losses.push_back(fmt::format("These {}: {}.", loss, listMany(*names)));
            }
        }
        return outline;
    }

private:
    static void note(std::vector<std::string>& names, const std::string& name, std::string_view type) {
        const std::string shown = name.empty() ? "the saved object" : asUtf8(name.substr(0, UINT8_MAX));
        names.push_back(type.empty() ? shown : fmt::format("{} ({})", shown, asUtf8(type)));
    }

    /// A shared container is written once for each path to it, and a small pickle can have billions.
    void spend(size_t bytes) {
        room_ -= static_cast<int64_t>(bytes);
        if (++visits_ > limits::pickleInstructions || room_ < 0 || ancestors_.size() > limits::pickleDepth) {
            failAt(path_, "its plain values nest or repeat too much to be written again; export it as safetensors.");
        }
    }

    Node nodeOf(const PickleValue& value, const std::string& name) {
        spend(name.size());
        if (TensorRebuilder::isTensor(value) || arrays_.read(value)) {
            return tensorNode(value, name);
        }
        std::optional<std::string> atom = repickledAtom(value);
        if (!atom) {
            atom = repickledNumpyScalar(value);
            if (atom) {
                note(converted_, name, "a NumPy scalar");
            }
        }
        if (atom) {
            spend(atom->size());
            return {.kind = Node::Kind::Value, .pickled = std::move(*atom)};
        }
        std::optional<Node> container;
        if (ancestors_.insert(&value).second) {
            container = containerNode(value, name);
            ancestors_.erase(&value);
        }
        if (!container) {
            note(lost_, name, classOf(value));
            return {.name = asUtf8(name), .standsIn = true};
        }
        return finished(std::move(*container), name);
    }

    Node tensorNode(const PickleValue& value, const std::string& name) {
        Node node{.kind = Node::Kind::Tensor, .name = name.empty() ? "tensor" : asUtf8(name), .heldTensors = true};
        const std::string_view function = value.calledName();
        const auto& arguments = value.arguments->items;
        node.wasArray = function.starts_with("numpy.");
        if (node.wasArray || value.kind == Kind::Persistent) {
            note(converted_, node.name, node.wasArray ? "a NumPy array" : "a storage");
        } else if (function.ends_with("_with_state") || (contains(function, "_from_type") && arguments.size() > 1 &&
                                                         !arguments[1]->text.ends_with(".NestedTensor"))) {
            note(stripped_, node.name, "");
        }
        // A strided nested tensor has the flag of its buffer.
        const bool isNested = function.ends_with("._rebuild_nested_tensor") && !arguments.empty();
        node.tracksGradient = tracksGradient(isNested ? *arguments[0] : value);
        return node;
    }

    std::optional<Node> containerNode(const PickleValue& value, const std::string& name) {
        if (value.kind == Kind::Sequence && (value.form == Form::Usual || value.form == Form::List)) {
            Node node{value.form == Form::List ? Node::Kind::List : Node::Kind::Tuple};
            for (size_t index = 0; index < value.items.size(); ++index) {
                node.children.push_back(nodeOf(*value.items[index], below(name, std::to_string(index))));
            }
            return node;
        }
        if (value.kind == Kind::Dictionary) {
            return dictionaryNode(value, name);
        }
        const std::string_view type = classOf(value);
        if (value.calledName() == "collections.OrderedDict") {
            Node node = dictionaryNode(value, name);
            node.kind = Node::Kind::OrderedDictionary;
            keepAttributes(value, name, node);
            return node;
        }
        const bool isNamespace =
            isOneOf(type, {"argparse.Namespace", "types.SimpleNamespace"}) && value.state != nullptr;
        if (value.kind != Kind::Object ||
            (!isNamespace && value.entries.empty() && type != "collections.defaultdict")) {
            return std::nullopt;
        }
        note(converted_, name, type);
        return dictionaryNode(isNamespace ? *value.state : value, name);
    }

    Node dictionaryNode(const PickleValue& table, const std::string& name) {
        Node node{Node::Kind::Dictionary};
        for (size_t index = 0; index < table.entries.size(); ++index) {
            const auto [key, child] = table.entries[index];
            const std::string path = below(name, keyLabel(*key, index));
            std::optional<std::string> pickledKey = repickledKey(*key);
            if (pickledKey) {
                spend(pickledKey->size());
                node.children.push_back(nodeOf(*child, path));
                node.children.back().key = std::move(*pickledKey);
            } else {
                spend(path.size());
                note(lost_, path, "for its key");
            }
        }
        return node;
    }

    /// A state dict records the versions of its modules there, which `load_state_dict` consults.
    void keepAttributes(const PickleValue& value, const std::string& name, Node& node) {
        if (value.state == nullptr) {
            return;
        }
        Node attributes = nodeOf(*value.state, name);
        if (value.state->kind == Kind::Dictionary && attributes.kind == Node::Kind::Value) {
            node.pickled = std::move(attributes.pickled);
        } else {
            note(stripped_, name, "");
        }
    }

    /// Below the root, a container of nothing but values is one value.
    Node finished(Node node, const std::string& name) const {
        const auto isValue = [](const Node& child) { return child.kind == Node::Kind::Value; };
        if (!ancestors_.empty() && std::ranges::all_of(node.children, isValue)) {
            return {.kind = Node::Kind::Value, .pickled = pickleOf(node, nullptr)};
        }
        node.name = asUtf8(name);
        node.heldTensors = std::ranges::any_of(node.children, &Node::heldTensors);
        return node;
    }

    static constexpr int64_t spareBytes = 32 << 20;

    const fs::path& path_;
    int64_t room_; // For values, and for the paths to them
    PickledArrays arrays_;
    std::unordered_set<const PickleValue*> ancestors_;
    std::vector<std::string> lost_;
    std::vector<std::string> converted_;
    std::vector<std::string> stripped_;
    int64_t visits_ = 0;
};

} // namespace

Outline readOutline(const InputFilePtr& file) {
    std::string bytes = objectsPickleOf(file);
    OutlineReader reader(file->path(), std::ssize(bytes));
    return reader.read(Pickle(std::move(bytes), file->path()).root());
}

std::string pickleOf(const OutlineNode& node, const std::function<std::string(size_t)>& tensorAt) {
    pickled::Items items;
    for (const Node& child : node.children) {
        items.push_back(child.key + pickleOf(child, tensorAt));
    }
    switch (node.kind) {
    case Node::Kind::Value:
        return node.pickled;
    case Node::Kind::Tensor:
        return node.tensor ? tensorAt(*node.tensor) : pickled::none();
    case Node::Kind::Dictionary:
        return pickled::dictionary(items);
    case Node::Kind::OrderedDictionary:
        return node.pickled.empty() ? pickled::orderedDictionary(items)
                                    : pickled::withAttributes(pickled::orderedDictionary(items), node.pickled);
    case Node::Kind::List:
        return pickled::list(items);
    default:
        return pickled::tuple(items);
    }
}

} // namespace ws
