#include "formats/pytorch/reader.h"

#include "base/text.h"
#include "formats/pytorch/rebuild.h"

#include <array>
#include <set>

namespace ws {
namespace {

using Kind = PickleValue::Kind;
using Use = StoredTensor::Use;

constexpr size_t depthLimit = 200;
constexpr size_t nameLimit = 1024;
constexpr size_t tensorLimit = 200'000;
// Shared containers are visited once for each path to them, and a small pickle can have billions.
constexpr int64_t visitLimit = 4'000'000;

std::string joined(const std::string& prefix, std::string_view key) {
    return prefix.empty() ? std::string(key) : fmt::format("{}.{}", prefix, key);
}

/// Finds the tensors in nested containers, and names them by the path to them.
class TensorFinder {
public:
    TensorFinder(const TensorRebuilder& rebuilder, const fs::path& path, Checkpoint& checkpoint)
        : rebuilder_(rebuilder), path_(path), checkpoint_(checkpoint) {}

    void findAll(const PickleValue& root) {
        visit(root, "");
        // Beside a nested model, a lone number is a loss or a metric.
        for (const size_t index : anyNested_ ? topLevelScalars_ : std::vector<size_t>()) {
            checkpoint_.tensors[index].use = Use::Buffer;
        }
    }

private:
    void visit(const PickleValue& value, const std::string& name, Use use = Use::Unknown) {
        if (++visits_ > visitLimit || ancestors_.size() > depthLimit || name.size() > nameLimit ||
            checkpoint_.tensors.size() + checkpoint_.container.unreadable.size() > tensorLimit) {
            failAt(path_, "its pickle nests or repeats beyond any real model; save the state dict alone.");
        }
        if (TensorRebuilder::isTensor(value)) {
            addTensor(value, name.empty() ? "tensor" : name, use);
        } else if (value.kind == Kind::Persistent) {
            checkpoint_.container.unreadable.push_back(name);
        } else if (value.kind != Kind::Sequence && value.kind != Kind::Dictionary && value.kind != Kind::Object) {
            if (value.kind != Kind::None) {
                notePlainValue(name);
            }
        } else if (std::ranges::find(ancestors_, &value) == ancestors_.end()) {
            ancestors_.push_back(&value);
            visitChildren(value, name, use);
            ancestors_.pop_back();
        }
    }

    void visitChildren(const PickleValue& value, const std::string& name, Use use) {
        visits_ += value.state != nullptr ? std::ssize(value.state->entries) : 0;
        if (value.entry("state") && value.entry("param_groups")) {
            use = Use::Optimizer;
        }
        if (value.state != nullptr && value.state->entry("_modules") && value.state->entry("_parameters")) {
            visitModule(*value.state, name);
            return;
        }
        for (size_t index = 0; index < value.entries.size(); ++index) {
            const auto& [key, child] = value.entries[index];
            const std::string label = key->kind == Kind::Text      ? printableKey(key->text)
                                      : key->kind == Kind::Integer ? std::to_string(key->integer)
                                                                   : fmt::format("#{}", index);
            visit(*child, joined(name, label), use);
        }
        for (size_t index = 0; index < value.items.size(); ++index) {
            visit(*value.items[index], joined(name, std::to_string(index)), use);
        }
        if (value.arguments != nullptr) {
            visit(*value.arguments, name, use);
        }
        // A state dict's only attribute is a table of module versions.
        if (value.state != nullptr && (value.state->entries.size() != 1 || !value.state->entry("_metadata"))) {
            visit(*value.state, name, use);
        }
    }

    /// Gives a pickled nn.Module's tensors the names of its `state_dict()`.
    void visitModule(const PickleValue& attributes, const std::string& name) {
        visit(*attributes.entry("_parameters"), name);
        if (const PickleValue* buffers = attributes.entry("_buffers")) {
            const PickleValue* unsaved = attributes.entry("_non_persistent_buffers_set");
            for (const auto& [key, buffer] : buffers->entries) {
                if (unsaved == nullptr || !setHolds(*unsaved, key->text)) {
                    visit(*buffer, joined(name, printableKey(key->text)), Use::Buffer);
                }
            }
        }
        visit(*attributes.entry("_modules"), name);
    }

    /// Before protocol 4, a set is pickled as a call with a list.
    bool setHolds(const PickleValue& set, const std::string& text) {
        const bool isCall = set.arguments != nullptr && !set.arguments->items.empty();
        const auto& items = isCall ? set.arguments->items[0]->items : set.items;
        visits_ += std::ssize(items);
        return visits_ <= visitLimit &&
               std::ranges::any_of(items, [&](const PickleValue* item) { return item->text == text; });
    }

    static std::string printableKey(const std::string& key) { return isValidUtf8(key) ? key : printable(key); }

    void addTensor(const PickleValue& call, const std::string& name, Use use) {
        if (auto tensor = rebuilder_.rebuild(call, name)) {
            tensor->use = use;
            const bool isNested = ancestors_.size() > 1;
            anyNested_ = anyNested_ || isNested;
            if (!isNested && tensor->values->shape().empty() && !tensor->requiresGrad.has_value()) {
                topLevelScalars_.push_back(checkpoint_.tensors.size());
            }
            checkpoint_.tensors.push_back(std::move(*tensor));
        } else {
            checkpoint_.container.unreadable.push_back(name);
        }
    }

    /// Values are noted under their top-level key.
    void notePlainValue(const std::string& name) {
        std::vector<std::string>& noted = checkpoint_.container.plainValues;
        const std::string topLevel = name.substr(0, name.find('.'));
        if (noted.empty() || noted.back() != topLevel) {
            noted.push_back(topLevel);
        }
    }

    const TensorRebuilder& rebuilder_;
    const fs::path& path_;
    Checkpoint& checkpoint_;
    std::vector<const PickleValue*> ancestors_;
    int64_t visits_ = 0;
    bool anyNested_ = false;
    std::vector<size_t> topLevelScalars_;
};

/// The functions and classes, beyond those of ordinary checkpoints, that `torch.load` would import.
std::vector<std::string> unusualGlobals(const Pickle& pickle) {
    static const std::array<std::string, 19> ordinary{"torch._utils._rebuild_*",
                                                      "torch._tensor._rebuild_from_type*",
                                                      "torch.*Storage",
                                                      "torch.Tensor",
                                                      "torch.Size",
                                                      "torch.device",
                                                      "torch.nn.modules.*.[A-Z]*",
                                                      "torch.nn.parameter.Parameter",
                                                      "__torch__.*",
                                                      "collections.OrderedDict",
                                                      "collections.defaultdict",
                                                      "argparse.Namespace",
                                                      "_codecs.encode",
                                                      "numpy.dtype",
                                                      "numpy.ndarray",
                                                      "numpy.*core.multiarray.scalar",
                                                      "numpy.*core.multiarray._reconstruct",
                                                      "builtins.set",
                                                      "__builtin__.set"};
    std::set<std::string> unusual;
    for (const PickleValue& value : pickle.values()) {
        const std::string& name = value.text;
        if (value.kind != Kind::Global ||
            (name.starts_with("torch.") && findElementType(&ElementType::name, name.substr(6)))) {
            continue;
        }
        if (std::ranges::none_of(ordinary, [&](const std::string& glob) { return matchesGlob(glob, name); })) {
            unusual.insert(name);
        }
    }
    return {unusual.begin(), unusual.end()};
}

/// All entries sit in one folder, of any name.
std::string rootFolder(const ZipArchive& archive, const fs::path& path) {
    for (const auto& entry : archive.entries()) {
        const std::string& name = entry.first;
        if (name.ends_with("/data.pkl") && std::ranges::count(name, '/') == 1) {
            return name.substr(0, name.find('/') + 1);
        }
    }
    failAt(path, "it is a zip file, but not one that torch.save wrote; unpack it, or open another file.");
}

} // namespace

bool isPyTorchZip(std::string_view firstBytes) {
    return firstBytes.starts_with("PK\x03\x04");
}

void readPyTorchZip(const InputFilePtr& file, Checkpoint& checkpoint) {
    const fs::path& path = file->path();
    const ZipArchive archive(file);
    const std::string root = rootFolder(archive, path);
    if (const auto* order = archive.find(root + "byteorder"); order != nullptr && archive.read(*order) != "little") {
        failAt(path, "it is big-endian, which Weightscope does not read; load and save it with PyTorch.");
    }
    const Pickle pickle(archive.read(*archive.find(root + "data.pkl")), path);
    const TensorRebuilder rebuilder(file, archive, root);
    TensorFinder(rebuilder, path, checkpoint).findAll(pickle.root());
    if (const auto unusual = unusualGlobals(pickle); !unusual.empty()) {
        checkpoint.container.warnings.push_back(fmt::format("Loading {} in PyTorch would run {}. Nothing was run here.",
                                                            path.filename().string(), join(unusual, ", ")));
    }
}

} // namespace ws
