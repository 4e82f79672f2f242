#include "formats/pytorch/rebuild.h"

#include "tensor/layout.h"

namespace ws {
namespace {

using Kind = PickleValue::Kind;

constexpr std::string_view rebuildPrefix = "torch._utils._rebuild_";
constexpr std::string_view rebuildFromType = "torch._tensor._rebuild_from_type";

std::string_view globalName(const PickleValue* value) {
    return value != nullptr && value->kind == Kind::Global ? std::string_view(value->text) : "";
}

const ElementType* typeNamedBy(const PickleValue& global, std::string_view ElementType::* column) {
    const std::string_view name = globalName(&global);
    return name.starts_with("torch.") ? findElementType(column, name.substr(name.rfind('.') + 1)) : nullptr;
}

} // namespace

bool TensorRebuilder::isTensor(const PickleValue& value) {
    const std::string_view function = globalName(value.callable);
    return function.starts_with("torch.") && function.find("._rebuild_") != std::string_view::npos;
}

std::optional<StoredTensor> TensorRebuilder::rebuild(const PickleValue& call, const std::string& name) const {
    StoredTensor tensor{name, nullptr};
    const PickleValue* data = &call;
    if (globalName(call.callable).starts_with("torch._utils._rebuild_parameter")) {
        const auto& arguments = call.arguments->items;
        // bitsandbytes pickles its packed parameters with the scales as attributes.
        if (arguments.size() > 3 && (arguments[3]->entry("quant_state") || arguments[3]->entry("SCB"))) {
            return std::nullopt;
        }
        tensor.requiresGrad = sizeIn(item(*call.arguments, 1, name), name) != 0;
        data = arguments[0];
    }
    if (!isTensor(*data)) {
        return std::nullopt;
    }
    std::string_view function = globalName(data->callable);
    const PickleValue* arguments = data->arguments;
    // A plain tensor with attributes of its own comes wrapped, as subclasses do.
    if (function.starts_with(rebuildFromType) && globalName(&item(*arguments, 1, name)) == "torch.Tensor") {
        function = globalName(&item(*arguments, 0, name));
        arguments = &item(*arguments, 2, name);
    }
    if (function.starts_with(rebuildPrefix)) {
        tensor.values = rebuildPlain(function.substr(rebuildPrefix.size()), *arguments, name);
    }
    return tensor.values ? std::optional(std::move(tensor)) : std::nullopt;
}

// The arguments are (storage, offset, shape, strides, requires_grad, hooks), then the dtype in version 3,
// then optional flags. A storage is ("storage", class, key, device, length).
TensorPtr TensorRebuilder::rebuildPlain(std::string_view function, const PickleValue& arguments,
                                        const std::string& name) const {
    const bool namesDType = function == "tensor_v3";
    if (function != "tensor" && function != "tensor_v2" && !namesDType) {
        return nullptr;
    }
    const PickleValue& storage = item(arguments, 0, name);
    if (storage.kind != Kind::Persistent) {
        failMalformed(name);
    }
    const ElementType* type = namesDType ? typeNamedBy(item(arguments, 6, name), &ElementType::name)
                                         : typeNamedBy(item(*storage.arguments, 1, name), &ElementType::torchStorage);
    // The flags are the lazy negation and conjugation bits: the stored values are not the tensor's.
    const size_t flagsAt = namesDType ? 7 : 6;
    if (type == nullptr || (arguments.items.size() > flagsAt && !arguments.items[flagsAt]->entries.empty())) {
        return nullptr;
    }
    const int64_t offset = sizeIn(item(arguments, 1, name), name);
    Shape shape = sizesIn(item(arguments, 2, name), name);
    Shape strides = sizesIn(item(arguments, 3, name), name);
    const ZipArchive::Entry* entry = archive_.find(root_ + "data/" + item(*storage.arguments, 2, name).text);
    if (entry == nullptr || shape.size() != strides.size()) {
        failMalformed(name);
    }
    if (entry->compressed) {
        failAt(file_->path(), "it was zipped again with compression, which Weightscope does not read; "
                              "load and save it with PyTorch.");
    }
    const int64_t extent = stridedExtent(shape, strides);
    if (extent > 0 && checkedMul(checkedAdd(offset, extent), type->bytes) > entry->bytes) {
        failDamaged(file_->path(), "tensor '{}' reaches past the {} bytes of its storage", name, entry->bytes);
    }
    const int64_t start = archive_.dataOffset(*entry) + (extent > 0 ? offset * type->bytes : 0);
    if (isContiguous(shape, strides)) {
        return fileTensor(file_, start, type->id, std::move(shape));
    }
    return stridedView(fileTensor(file_, start, type->id, {extent}), std::move(shape), std::move(strides));
}

const PickleValue& TensorRebuilder::item(const PickleValue& sequence, size_t index, const std::string& name) const {
    if (index >= sequence.items.size()) {
        failMalformed(name);
    }
    return *sequence.items[index];
}

int64_t TensorRebuilder::sizeIn(const PickleValue& value, const std::string& name) const {
    if (value.kind != Kind::Integer || value.integer < 0) {
        failMalformed(name);
    }
    return value.integer;
}

Shape TensorRebuilder::sizesIn(const PickleValue& sequence, const std::string& name) const {
    if (sequence.kind != Kind::Sequence || sequence.items.size() > rankLimit) {
        failMalformed(name);
    }
    Shape sizes;
    for (const PickleValue* size : sequence.items) {
        sizes.push_back(sizeIn(*size, name));
    }
    return sizes;
}

void TensorRebuilder::failMalformed(const std::string& name) const {
    failDamaged(file_->path(), "tensor '{}' lacks a valid storage, shape or strides", name);
}

} // namespace ws
