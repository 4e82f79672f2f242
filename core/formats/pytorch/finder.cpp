#include "formats/pytorch/finder.h"

#include "base/text.h"
#include "formats/pytorch/numpy_values.h"

#include <unordered_set>

namespace ws {
namespace {

using Kind = PickleValue::Kind;
using Use = StoredTensor::Use;

constexpr size_t nameLimit = 1024;
constexpr size_t allNamesLimit = 64 << 20;

class TensorFinder {
public:
    TensorFinder(Job& job, const fs::path& path, const PickledObjects& objects, Checkpoint& checkpoint)
        : job_(job), path_(path), script_(objects.script), rebuilder_(job, path, objects.storages),
          checkpoint_(checkpoint), name_(objects.buffersUnder) {}

    void findAll(const PickleValue& root) {
        root_ = &root;
        visit(root, name_.empty() ? Use::Unknown : Use::Buffer);
        // Beside a nested model a lone number is a loss or a metric, and so is any bare tensor where the model has its
        // usual key. Beside float tensors, a NumPy array is a record.
        markAsBuffers(anyNested_ ? topLevelScalars_ : std::vector<size_t>());
        markAsBuffers(anyUnderModelKey_ ? bareTensors_ : std::vector<size_t>());
        markAsBuffers(anyFloatTensor_ ? arrayIndices_ : std::vector<size_t>());
        if (const auto& kinds = rebuilder_.unknownKinds(); !kinds.empty()) {
            const bool isShare = std::ranges::any_of(kinds, [](auto& kind) { return contains(kind, ".distributed."); });
            checkpoint_.container.doubt(fmt::format(
                "The counts are uncertain, since {} has tensors of a class that Weightscope does not know: {}.{}",
                path_.filename().string(), listSome({kinds.begin(), kinds.end()}),
                isShare ? " The file is one rank's share of the model; open the folder that holds all ranks." : ""));
        }
    }

private:
    void markAsBuffers(const std::vector<size_t>& indices) {
        for (const size_t index : indices) {
            Use& use = checkpoint_.tensors[index].use;
            use = use == Use::Unknown ? Use::Buffer : use;
        }
    }

    void spend(size_t visits) {
        visits_ += static_cast<int64_t>(visits);
        // A shared container is visited once for each path to it, and a small pickle can have billions.
        if (visits_ > limits::pickleInstructions || ancestors_.size() > limits::pickleDepth ||
            found_ > limits::pickleTensors || nameBytes_ > allNamesLimit) {
            failAt(
                path_,
                "its pickle nests or repeats past the limits of {} levels and {} tensors; save the state dict alone.",
                limits::pickleDepth, formatCount(limits::pickleTensors));
        }
    }

    void visit(const PickleValue& value, Use use) {
        spend(1);
        if (value.kind < Kind::Sequence || value.kind == Kind::Global) {
            if (value.kind != Kind::None) {
                notePlainValue();
            }
        } else if (TensorRebuilder::isTensor(value)) {
            addTensor(value, use);
        } else if (const TensorPtr array = arrays_.read(value)) {
            if (!isUnderModelKey()) {
                arrayIndices_.push_back(checkpoint_.tensors.size());
            }
            add({currentName(), array, {}, use});
        } else if (value.kind != Kind::Persistent) {
            visitContainer(value, use);
        }
    }

    void visitContainer(const PickleValue& value, Use use) {
        if (finished_.contains(&value) || !ancestors_.insert(&value).second) {
            return;
        }
        job_.throwIfCancelled();
        const int64_t before = found_;
        const ScriptClasses::Names* parameters =
            script_ != nullptr ? script_->parametersOf(value.calledName()) : nullptr;
        const bool isModuleHere = value.state != nullptr && value.state->isModuleState();
        if (parameters != nullptr && value.state != nullptr && value.state->kind == Kind::Dictionary) {
            visitScriptModule(*value.state, *parameters);
        } else if (isModuleHere) {
            visitModule(*value.state, use);
        } else {
            visitChildren(value, value.entry("state") && value.entry("param_groups") ? Use::Optimizer : use);
        }
        ancestors_.erase(&value);
        // Objects of other classes refer to each other in every direction, so each is listed under its first name.
        const bool isForeign =
            value.kind == Kind::Object && !isModuleHere && parameters == nullptr && value.entries.empty();
        if (found_ == before || isForeign) {
            finished_.insert(&value);
        }
    }

    template <typename Visit>
    void under(std::string_view label, const Visit& visitThere) {
        const size_t length = name_.size();
        name_.append(length > 0 ? "." : "").append(label.substr(0, nameLimit + 1));
        topKeyLength_ = ancestors_.size() == 1 ? name_.size() : topKeyLength_;
        visitThere();
        name_.resize(length);
    }

    void visitEntry(const PickleValue& key, size_t index, const PickleValue& child, Use use) {
        under(keyLabel(key, index, nameLimit + 1), [&] { visit(child, use); });
    }

    void visitChildren(const PickleValue& value, Use use) {
        for (size_t index = 0; index < value.entries.size(); ++index) {
            visitEntry(*value.entries[index].first, index, *value.entries[index].second, use);
        }
        for (size_t index = 0; index < value.items.size(); ++index) {
            under(std::to_string(index), [&] { visit(*value.items[index], use); });
        }
        // TorchScript wraps a list or dictionary in a call that only tags its type.
        if (value.calledName().starts_with("torch.jit._pickle.") && !value.arguments->items.empty()) {
            visit(*value.arguments->items[0], use);
        } else if (value.arguments != nullptr) {
            visit(*value.arguments, use);
        }
        // A state dict's only attribute is a table of module versions. OmegaConf and others hold their entries twice.
        if (value.state != nullptr && (value.state->entries.size() != 1 || !value.state->entry("_metadata")) &&
            !mirrorsEntries(value)) {
            visit(*value.state, use);
        }
    }

    static bool mirrorsEntries(const PickleValue& value) {
        return !value.entries.empty() && value.state->entry(value.entries[0].first->text) == value.entries[0].second;
    }

    /// Gives a pickled nn.Module's tensors the names of its `state_dict()`.
    void visitModule(const PickleValue& attributes, Use use) {
        visit(*attributes.entry("_parameters"), use);
        if (const PickleValue* buffers = attributes.entry("_buffers")) {
            const PickleValue* unsaved = attributes.entry("_non_persistent_buffers_set");
            for (const auto& [key, buffer] : buffers->entries) {
                spend(1);
                if (unsaved == nullptr || !setHolds(*unsaved, key->text)) {
                    visitEntry(*key, 0, *buffer, Use::Buffer);
                }
            }
        }
        // A quantized layer keeps its weights in neither table.
        spend(attributes.entries.size());
        for (const auto& [key, holder] : attributes.entries) {
            if (holder->state != nullptr &&
                (key->text.starts_with("_packed_") || lastPart(holder->calledName()) == "ScriptObject")) {
                visitEntry(*key, 0, *holder, use);
            }
        }
        visit(*attributes.entry("_modules"), use);
    }

    void visitScriptModule(const PickleValue& attributes, const ScriptClasses::Names& parameters) {
        for (const auto& attribute : attributes.entries) {
            const PickleValue& child = *attribute.second;
            const bool isParameter = parameters.contains(attribute.first->text);
            spend(1);
            under(attribute.first->text, [&] {
                if (TensorRebuilder::isTensor(child)) {
                    addTensor(child, isParameter ? Use::Unknown : Use::Buffer, isParameter);
                } else if (child.kind >= Kind::Sequence) {
                    visit(child, child.calledName().starts_with("__torch__.") ? Use::Unknown : Use::Buffer);
                }
            });
        }
    }

    /// Before protocol 4, a set is pickled as a call with a list.
    bool setHolds(const PickleValue& set, std::string_view text) {
        const bool isCall = set.arguments != nullptr && !set.arguments->items.empty();
        const auto& items = isCall ? set.arguments->items[0]->items : set.items;
        spend(items.size());
        return std::ranges::any_of(items, [&](const PickleValue* item) { return item->text == text; });
    }

    bool isUnderModelKey() const {
        return isOneOf(std::string_view(name_).substr(0, name_.find('.')), {"state_dict", "model_state_dict", "model"});
    }

    std::string currentName() const {
        if (name_.size() > nameLimit) {
            failAt(path_, "a tensor's name passes the limit of {} bytes; save the state dict alone.", nameLimit);
        }
        return name_.empty() ? "tensor" : asUtf8(name_);
    }

    void add(StoredTensor tensor) {
        ++found_;
        nameBytes_ += tensor.name.size();
        checkpoint_.tensors.push_back(std::move(tensor));
    }

    void addTensor(const PickleValue& call, Use use, bool isScriptParameter = false) {
        std::optional<TensorRebuilder::Rebuilt> rebuilt = rebuilder_.rebuild(call, currentName());
        if (!rebuilt) {
            return;
        }
        StoredTensor& tensor = rebuilt->tensor;
        tensor.use = use != Use::Unknown ? use : tensor.use;
        tensor.requiresGrad = isScriptParameter ? rebuilt->tracksGradient : tensor.requiresGrad;
        const bool isNested = ancestors_.size() > 1;
        anyNested_ = anyNested_ || isNested;
        if (!isNested && tensor.values->elements() == 1 && !tensor.requiresGrad.has_value()) {
            topLevelScalars_.push_back(checkpoint_.tensors.size());
        }
        anyFloatTensor_ = anyFloatTensor_ || isFloat(tensor.values->dtype());
        // In a flat state dict, a name that only starts with "model." may lead to a tuple or a subclass's parts.
        const bool isInModel = isNested && isUnderModelKey() && name_.find('.') == topKeyLength_;
        anyUnderModelKey_ = anyUnderModelKey_ || isInModel;
        const bool isBare = std::ranges::all_of(
            ancestors_, [&](const PickleValue* each) { return each == root_ || each->kind == Kind::Sequence; });
        if (isBare && !isUnderModelKey() && !tensor.requiresGrad.has_value()) {
            bareTensors_.push_back(checkpoint_.tensors.size());
        }
        add(std::move(tensor));
        if (rebuilt->attributes != nullptr) {
            visitContainer(*rebuilt->attributes, Use::Buffer);
        }
    }

    /// Values are noted under their top-level key.
    void notePlainValue() {
        std::vector<std::string>& noted = checkpoint_.container.plainValues;
        const std::string_view topLevel = std::string_view(name_).substr(0, name_.find('.'));
        if (std::ssize(noted) < limits::pickleTensors && topLevel.size() <= UINT8_MAX && topLevel != lastNoted_) {
            lastNoted_ = topLevel;
            noted.push_back(asUtf8(topLevel));
        }
    }

    Job& job_;
    const fs::path& path_;
    ScriptClasses* script_;
    TensorRebuilder rebuilder_;
    PickledArrays arrays_;
    Checkpoint& checkpoint_;
    std::string name_;
    std::string lastNoted_;
    std::unordered_set<const PickleValue*> ancestors_;
    std::unordered_set<const PickleValue*> finished_;
    int64_t visits_ = 0;
    int64_t found_ = 0;
    size_t nameBytes_ = 0;
    size_t topKeyLength_ = 0;
    const PickleValue* root_ = nullptr;
    bool anyNested_ = false;
    bool anyUnderModelKey_ = false;
    bool anyFloatTensor_ = false;
    std::vector<size_t> bareTensors_;
    std::vector<size_t> topLevelScalars_;
    std::vector<size_t> arrayIndices_;
};

} // namespace

void findTensors(Job& job, const fs::path& path, const PickledObjects& objects, Checkpoint& checkpoint) {
    TensorFinder(job, path, objects, checkpoint).findAll(objects.pickle.root());
}

} // namespace ws
