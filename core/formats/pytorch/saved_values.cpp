#include "formats/pytorch/saved_values.h"

#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/scalars.h"

#include <unordered_set>

namespace ws {
namespace {

using Kind = PickleValue::Kind;

constexpr size_t mostValues = 20'000;
constexpr size_t mostItems = 10'000;
constexpr size_t longestKey = 1024;
constexpr size_t deepest = 64;
constexpr size_t mostBytes = 8 << 20;
/// A shared container is visited once for each path to it, and a small pickle can have billions.
constexpr size_t mostVisits = 2'000'000;
constexpr std::string_view cutKey = "…";

bool isCut(const std::vector<Property>& values) {
    return !values.empty() && values.back().key == cutKey;
}

void noteCut(std::vector<Property>& values) {
    if (!isCut(values)) {
        values.push_back({std::string(cutKey), "The rest is left out, since the values are too many or too large."});
    }
}

/// NumPy arrays are listed as tensors too.
bool isTensorData(const PickleValue& value) {
    if (value.kind != Kind::Object) {
        return value.kind == Kind::Persistent;
    }
    const std::string_view function = value.calledName();
    return TensorRebuilder::isTensor(value) ||
           (function.starts_with("numpy.") && isOneOf(lastPart(function), {"_reconstruct", "_frombuffer"}));
}

size_t bytesHeldBy(const Json& value) {
    size_t bytes = sizeof value + (value.is_string() ? value.get_ref<const std::string&>().size() : 0);
    for (size_t index = 0; value.is_array() && index < value.size(); ++index) {
        bytes += bytesHeldBy(value[index]);
    }
    return bytes;
}

class SavedValueFinder {
public:
    explicit SavedValueFinder(std::vector<Property>& values) : values_(values) {
        for (const Property& known : values) {
            keys_.insert(known.key);
            bytes_ += known.key.size() + bytesHeldBy(known.value);
        }
    }

    void findAll(const PickleValue& root) {
        visit(root);
        if (isSpent() || wasTooDeep_) {
            noteCut(values_);
        }
    }

private:
    bool isSpent() const { return visits_ > mostVisits || bytes_ > mostBytes || isFull_; }

    void add(Json value, size_t length = 0) {
        std::string key = path_.empty() ? std::string(loneValueKey) : savedValueKey(path_);
        bytes_ += key.size();
        if (keys_.insert(key).second) {
            isFull_ = !hasRoomForSavedValue(values_);
            if (!isFull_) {
                values_.push_back({std::move(key), std::move(value), static_cast<int64_t>(length)});
            }
        }
    }

    /// Counts what it makes, whether or not that is kept.
    std::optional<Json> scalar(const PickleValue& value) {
        std::optional<Json> found = scalarOf(value);
        bytes_ += found ? bytesHeldBy(*found) : 0;
        visits_ += 1 + (value.arguments != nullptr ? value.arguments->items.size() * argumentCost : 0);
        return found;
    }

    void visit(const PickleValue& value) {
        ++visits_;
        if (isSpent() || isTensorData(value)) {
            return;
        }
        if (std::optional<Json> found = scalar(value)) {
            add(std::move(*found));
        } else if (ancestors_.size() == deepest) {
            wasTooDeep_ = true;
        } else if (std::ranges::find(ancestors_, &value) == ancestors_.end()) {
            ancestors_.push_back(&value);
            visitParts(value);
            ancestors_.pop_back();
        }
    }

    void visitParts(const PickleValue& value) {
        if (value.kind == Kind::Sequence || !value.items.empty()) {
            visitItems(value.items);
        }
        visitEntries(value);
        if (value.state != nullptr) {
            visitState(value);
        }
        if (value.kind != Kind::Sequence && value.entries.empty() && value.items.empty()) {
            visitArguments(value);
        }
    }

    void visitArguments(const PickleValue& value) {
        const size_t arguments = value.arguments != nullptr ? value.arguments->items.size() : 0;
        if (value.calledName().ends_with("._reconstructor")) {
            // Before protocol 2 an object is rebuilt from (class, base class, the base's contents).
            if (arguments == 3 && value.arguments->items[2]->kind != Kind::None) {
                visit(*value.arguments->items[2]);
            }
        } else if (value.state == nullptr && arguments > 0 && value.calledName() != "collections.defaultdict") {
            // A set, a torch.Size and a Counter are calls with their contents, and a named tuple with its fields.
            visit(arguments == 1 ? *value.arguments->items[0] : *value.arguments);
        } else if (value.state == nullptr && !path_.empty()) {
            add(value.calledName() == "collections.deque" ? Json::array() : Json::object());
        }
    }

    void visitState(const PickleValue& object) {
        // Objects refer to each other in every direction, so each is listed under its first name.
        if (!listedObjects_.insert(&object).second) {
            return;
        }
        const PickleValue& state = *object.state;
        const bool hasSlots = state.items.size() == 2 && state.items[1]->kind == Kind::Dictionary &&
                              (state.items[0]->kind == Kind::None || state.items[0]->kind == Kind::Dictionary);
        if (hasSlots) {
            visitEntries(*state.items[0]);
            visitEntries(*state.items[1]);
        } else if (state.kind == Kind::Dictionary) {
            visitEntries(state, state.isModuleState());
        } else {
            visit(state);
        }
    }

    /// Of an nn.Module, only the attributes that its author gave it are of interest.
    void visitEntries(const PickleValue& table, bool isModule = false) {
        for (size_t index = 0; index < table.entries.size() && !isSpent(); ++index) {
            const auto& [key, child] = table.entries[index];
            const bool isInternal =
                key->text == "_metadata" || (isModule && (key->text.starts_with('_') || key->text == "training"));
            ++visits_;
            if (!isInternal && !isTensorData(*child)) {
                visitUnder(labelOf(*key, index), *child);
            }
        }
    }

    std::string labelOf(const PickleValue& key, size_t index) {
        if (key.kind == Kind::Text || key.kind == Kind::Bytes) {
            return std::string(key.text.substr(0, longestKey + 1));
        }
        const std::optional<Json> label = isTensorData(key) ? std::nullopt : scalar(key);
        return !label ? fmt::format("#{}", index) : label->is_string() ? label->get<std::string>() : label->dump();
    }

    void visitItems(const std::vector<const PickleValue*>& items) {
        Json array = Json::array();
        const size_t kept = std::min(items.size(), mostItems);
        while (array.size() < kept && !isSpent()) {
            const PickleValue& item = *items[array.size()];
            std::optional<Json> found = isTensorData(item) ? std::nullopt : scalar(item);
            if (!found) {
                for (size_t index = 0; index < items.size() && !isSpent(); ++index) {
                    visitUnder(std::to_string(index), *items[index]);
                }
                return;
            }
            array.push_back(std::move(*found));
        }
        add(std::move(array), items.size());
    }

    void visitUnder(std::string_view label, const PickleValue& child) {
        const size_t length = path_.size();
        path_.append(length > 0 ? "." : "").append(label);
        visit(child);
        path_.resize(length);
    }

    /// In visits: an argument is turned into text before it is known whether its call is a scalar.
    static constexpr size_t argumentCost = 16;

    std::vector<Property>& values_;
    std::unordered_set<std::string> keys_;
    std::unordered_set<const PickleValue*> listedObjects_;
    std::vector<const PickleValue*> ancestors_;
    std::string path_;
    size_t visits_ = 0;
    size_t bytes_ = 0;
    bool isFull_ = false;
    bool wasTooDeep_ = false;
};

} // namespace

void findSavedValues(const Pickle& pickle, std::vector<Property>& values) {
    if (!isCut(values)) {
        SavedValueFinder(values).findAll(pickle.root());
    }
}

bool hasRoomForSavedValue(std::vector<Property>& values) {
    if (values.size() < mostValues) {
        return true;
    }
    noteCut(values);
    return false;
}

std::string savedValueKey(std::string_view path) {
    return shortened(path, longestKey);
}

Json wholeSavedValue(const Property& saved) {
    Json value = saved.whole ? saved.whole() : saved.value;
    if (value.is_array() && std::ssize(value) < saved.length) {
        value.push_back("… of " + countOf(saved.length, "item"));
    }
    return value;
}

} // namespace ws
