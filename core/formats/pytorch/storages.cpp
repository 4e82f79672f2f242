#include "formats/pytorch/storages.h"

#include "base/text.h"

namespace ws {

std::optional<StorageReference> StorageReference::in(const PickleValue& value) {
    if (value.kind != PickleValue::Kind::Persistent) {
        return std::nullopt;
    }
    const auto& fields = value.arguments->items;
    if (fields.size() < 5 || fields[0]->text != "storage" || !fields[1]->globalName().starts_with("torch.") ||
        fields[2]->kind != PickleValue::Kind::Text || !fields[4]->size()) {
        return std::nullopt;
    }
    StorageReference reference{lastPart(fields[1]->text), fields[2]->text, fields[4]->integer};
    if (fields.size() > 5 && fields[5]->kind != PickleValue::Kind::None) {
        const auto& view = fields[5]->items; // (key, offset, length)
        if (view.size() != 3 || !view[1]->size()) {
            return std::nullopt;
        }
        reference.viewOffset = view[1]->integer;
    }
    return reference;
}

const ElementType* StorageReference::type() const {
    if (isOneOf(className, {"UntypedStorage", "QUInt8Storage", "QUInt4x2Storage", "QUInt2x4Storage"})) {
        return &elementType(DType::U8);
    }
    if (className == "QInt8Storage" || className == "QInt32Storage") {
        return &elementType(className == "QInt8Storage" ? DType::I8 : DType::I32);
    }
    return findElementType(&ElementType::torchStorage, className);
}

int64_t StorageReference::unitBytes(const fs::path& path) const {
    if (type() == nullptr) {
        failAt(path, "it has a {}, whose size Weightscope does not know; save it again with a newer PyTorch.",
               asUtf8(className));
    }
    return type()->bytes;
}

bool isTypedTensorClass(std::string_view name) {
    return isOneOf(name.substr(0, name.rfind('.')), {"torch", "torch.cuda"}) &&
           isOneOf(lastPart(name), {"FloatTensor", "DoubleTensor", "HalfTensor", "LongTensor", "IntTensor",
                                    "ShortTensor", "CharTensor", "ByteTensor"});
}

std::map<std::string_view, StorageReference> storageReferences(const Pickle& pickle) {
    std::map<std::string_view, StorageReference> references;
    for (const PickleValue& value : pickle.values()) {
        if (const auto reference = StorageReference::in(value)) {
            references.emplace(reference->key, *reference);
        }
    }
    return references;
}

std::function<TensorPtr(std::string_view)> findingIn(std::map<std::string_view, TensorPtr> table) {
    return [table = std::move(table)](std::string_view key) {
        const auto found = table.find(key);
        return found == table.end() ? nullptr : found->second;
    };
}

} // namespace ws
