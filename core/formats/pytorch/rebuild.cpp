#include "formats/pytorch/rebuild.h"

#include "base/text.h"
#include "formats/refusals.h"
#include "tensor/layout.h"
#include "tensor/quantized.h"

namespace ws {
namespace {

using Kind = PickleValue::Kind;
using Rebuilt = TensorRebuilder::Rebuilt;

constexpr std::string_view parameterClass = "torch.nn.parameter.Parameter";
constexpr std::string_view rebuildMark = "._rebuild_";
constexpr int depthLimit = 16;

struct StorageCutOff : std::exception {};

bool isSet(const PickleValue* flag) {
    return flag != nullptr && flag->kind == Kind::Integer && flag->integer != 0;
}

const PickleValue* optionalItem(const PickleValue& sequence, size_t index) {
    return index < sequence.items.size() ? sequence.items[index] : nullptr;
}

} // namespace

bool TensorRebuilder::isTensor(const PickleValue& value) {
    const std::string_view function = value.calledName();
    return (function.starts_with("torch.") && contains(function, rebuildMark)) || function == parameterClass ||
           function == "torch.autograd.variable.Variable" || isTypedTensorClass(function) ||
           StorageReference::in(value).has_value();
}

std::optional<Rebuilt> TensorRebuilder::rebuild(const PickleValue& value, const std::string& name) {
    name_ = name;
    depth_ = 0;
    try {
        Rebuilt rebuilt = nested(value);
        rebuilt.tensor.name = name;
        return rebuilt;
    } catch (const StorageCutOff&) {
        return std::nullopt;
    }
}

Rebuilt TensorRebuilder::nested(const PickleValue& value) {
    if (const auto found = known_.find(&value); found != known_.end()) {
        return found->second;
    }
    require(isTensor(value) && ++depth_ <= depthLimit);
    Rebuilt rebuilt;
    if (const auto storage = StorageReference::in(value)) {
        const TensorPtr bytes = bytesOf(*storage);
        const int64_t length = bytes->elements() / storage->unitBytes(path_);
        const TensorPtr values = viewOfBytes(bytes, 0, storage->type()->id, {length});
        rebuilt.tensor = {"", storages_.bigEndian ? byteSwapped(values) : values, {}, StoredTensor::Use::Buffer};
    } else if (contains(value.calledName(), rebuildMark)) {
        rebuilt = call(value.calledName(), *value.arguments);
    } else if (isTypedTensorClass(value.calledName())) {
        // PyTorch 0.1 pickled a tensor as its class, with the state (storage, offset, shape, strides).
        require(value.state != nullptr);
        rebuilt = {plain(*value.state, false)};
    } else if (value.state != nullptr && !value.state->items.empty()) {
        // Before PyTorch 0.4, a variable's state was (data, gradient, hooks, requires_grad, volatile).
        rebuilt = parameter(item(*value.state, 0), optionalItem(*value.state, 3), nullptr);
    } else {
        rebuilt = parameter(item(*value.arguments, 0), optionalItem(*value.arguments, 1), nullptr);
    }
    --depth_;
    return known_.emplace(&value, std::move(rebuilt)).first->second;
}

Rebuilt TensorRebuilder::call(std::string_view function, Arguments arguments) {
    const size_t mark = function.rfind(rebuildMark);
    const std::string_view kind = mark == std::string_view::npos ? "" : function.substr(mark + rebuildMark.size());
    if (isOneOf(kind, {"tensor", "tensor_v2", "tensor_v3"})) {
        return {plain(arguments, kind == "tensor_v3"), isSet(optionalItem(arguments, 4))};
    }
    if (kind.starts_with("parameter")) {
        return parameter(item(arguments, 0), &item(arguments, 1), optionalItem(arguments, 3));
    }
    if (kind.starts_with("from_type")) {
        return subclass(arguments);
    }
    if (kind == "sparse_tensor" || kind == "sparse_csr_tensor") {
        return {sparse(arguments)};
    }
    if (kind == "qtensor") {
        return {quantized(arguments)};
    }
    if (kind == "nested_tensor" || kind == "njt") {
        return {kind == "njt" ? jaggedNested(item(arguments, 0)) : stridedNested(arguments)};
    }
    if (kind == "device_tensor_from_cpu_tensor") {
        return nested(item(arguments, 0));
    }
    if (kind == "meta_tensor_no_storage") {
        return withoutValues(shapeIn(item(arguments, 1)), "it was saved from the meta device, without any");
    }
    if (kind == "wrapper_subclass") {
        return unknown(item(arguments, 0).text, shapeIn(item(arguments, 2)));
    }
    Rebuilt rebuilt = unknown(function, {0});
    rebuilt.attributes = &arguments;
    return rebuilt;
}

Rebuilt TensorRebuilder::parameter(const PickleValue& data, const PickleValue* requiresGrad, const PickleValue* state) {
    if (data.kind == Kind::Object && !isTensor(data)) {
        Rebuilt wrapped = unknown(data.calledName(), {0});
        wrapped.attributes = &data;
        return wrapped;
    }
    Rebuilt rebuilt = nested(data);
    // bitsandbytes pickles a packed parameter as a plain one, with its scales as attributes.
    const PickleValue* fourBit = state != nullptr ? state->entry("quant_state") : nullptr;
    const PickleValue* eightBit = state != nullptr ? state->entry("SCB") : nullptr;
    if (fourBit != nullptr && fourBit->attribute("shape") != nullptr) {
        rebuilt = unknown("bitsandbytes.nn.Params4bit", required(fourBit->attribute("shape")->sizes()));
        rebuilt.attributes = fourBit;
    } else if (eightBit != nullptr && eightBit->kind != Kind::None) {
        rebuilt = unknown("bitsandbytes.nn.Int8Params", rebuilt.tensor.values->shape());
    }
    rebuilt.tensor.requiresGrad = requiresGrad == nullptr || isSet(requiresGrad);
    return rebuilt;
}

// The arguments are (function, class, the function's arguments, state).
Rebuilt TensorRebuilder::subclass(Arguments arguments) {
    require(++depth_ <= depthLimit);
    const std::string_view function = item(arguments, 0).globalName();
    const std::string_view type = item(arguments, 1).globalName();
    const PickleValue& state = item(arguments, 3);
    if (function.ends_with("_wrapper_subclass")) {
        if (std::optional<StoredTensor> known = knownSubclass(type, shapeIn(item(item(arguments, 2), 2)), state)) {
            --depth_;
            return {std::move(*known)};
        }
    }
    const bool isJagged = type.ends_with(".NestedTensor");
    // Older versions describe a jagged tensor only in its state.
    const bool isInState = isJagged && !function.ends_with("_njt") && state.entry("_values") != nullptr;
    Rebuilt rebuilt = isInState ? Rebuilt{jaggedNested(state)} : call(function, item(arguments, 2));
    // A plain tensor with attributes of its own comes wrapped too.
    if (!isJagged && !isOneOf(type, {"torch.Tensor", parameterClass, "torch.nn.parameter.Buffer"})) {
        unknownKinds_.insert(asUtf8(type));
        rebuilt.attributes = &state;
    }
    --depth_;
    return rebuilt;
}

Rebuilt TensorRebuilder::withoutValues(const Shape& shape, std::string_view why) const {
    return {{"", undecodedTensor(path_, name_, shape, why)}};
}

Rebuilt TensorRebuilder::unknown(std::string_view kind, const Shape& shape) {
    const std::string name = asUtf8(kind.substr(0, UINT8_MAX));
    unknownKinds_.insert(name);
    Rebuilt rebuilt = withoutValues(shape, fmt::format("only its own library can read a {}", name));
    rebuilt.tensor.encoding = makeEncoding(Encoding::Kind::Quantized, lastPart(name), {});
    return rebuilt;
}

// After the view come requires_grad and the hooks, then the type in version 3, then optional flags.
StoredTensor TensorRebuilder::plain(Arguments arguments, bool namesType) {
    if (item(arguments, 0).kind == Kind::Object) {
        return withoutValues(shapeIn(item(arguments, 2)), "its storage is pickled within the file's pickle").tensor;
    }
    // Before PyTorch 0.4 an empty tensor had no dimensions, and an empty storage or none.
    const bool hasNoDimensions = item(arguments, 2).sizeCount() == 0;
    if (hasNoDimensions && item(arguments, 0).kind == Kind::None) {
        return {"", memoryTensor(DType::F32, {0}, "")};
    }
    const StorageReference storage = storageIn(item(arguments, 0));
    const std::string_view typeName = namesType ? lastPart(item(arguments, 6).globalName()) : storage.className;
    const ElementType* type = findElementType(namesType ? &ElementType::name : &ElementType::torchStorage, typeName);
    if (type == nullptr) {
        return ofUnusualType(arguments, typeName);
    }
    if (hasNoDimensions && storage.length == 0 && arguments.items.size() == 4) {
        return {"", memoryTensor(type->id, {0}, "")};
    }
    const TensorPtr values = view(arguments, type->id);
    const PickleValue* flags = optionalItem(arguments, namesType ? 7 : 6);
    if (flags != nullptr && !flags->entries.empty()) {
        return withoutValues(values->shape(), "it was saved with a pending negation or conjugation").tensor;
    }
    return {"", values};
}

StoredTensor TensorRebuilder::ofUnusualType(Arguments arguments, std::string_view typeName) {
    Shape shape = shapeIn(item(arguments, 2));
    if (typeName != "float4_e2m1fn_x2" || shape.empty()) {
        return withoutValues(shape, fmt::format("Weightscope has no decoder for {}", asUtf8(typeName))).tensor;
    }
    const TensorPtr pairs = view(arguments, DType::U8);
    shape.back() = checkedMul(shape.back(), 2);
    return {.name = "",
            .values = blockDecodedTensor(pairs, shape, "float4", float4Pairs),
            .encoding = makeEncoding(Encoding::Kind::Quantized, "float4_e2m1", {{"", pairs}})};
}

StorageReference TensorRebuilder::storageIn(const PickleValue& value) const {
    return required(StorageReference::in(value));
}

TensorPtr TensorRebuilder::bytesOf(const StorageReference& storage) {
    TensorPtr bytes = storages_.find(storage.key);
    if (!bytes && storages_.isTruncated) {
        throw StorageCutOff();
    }
    if (!bytes) {
        failDamaged(path_, "the storage of tensor '{}' is not in it", name_);
    }
    largestStorage_ = std::max(largestStorage_, bytes->elements());
    return bytes;
}

TensorPtr TensorRebuilder::view(Arguments arguments, DType dtype) {
    const StorageReference storage = storageIn(item(arguments, 0));
    const int64_t offset = checkedAdd(storage.viewOffset, required(item(arguments, 1).size()));
    Shape shape = shapeIn(item(arguments, 2));
    Shape strides = required(item(arguments, 3).sizes());
    require(shape.size() == strides.size());
    const TensorPtr bytes = bytesOf(storage);
    const int64_t size = ws::bytesOf(dtype);
    const int64_t extent = stridedExtent(shape, strides);
    if (extent > 0 && checkedMul(checkedAdd(offset, extent), size) > bytes->elements()) {
        failDamaged(path_, "tensor '{}' reaches past the {} bytes of its storage", name_, bytes->elements());
    }
    const bool contiguous = isContiguous(shape, strides);
    TensorPtr values = viewOfBytes(bytes, extent > 0 ? offset * size : 0, dtype, contiguous ? shape : Shape{extent});
    values = storages_.bigEndian ? byteSwapped(values) : values;
    return contiguous ? values : stridedView(values, std::move(shape), std::move(strides));
}

Shape TensorRebuilder::shapeIn(const PickleValue& value) const {
    if (value.sizeCount() > limits::rank) {
        failPastRankLimit(path_, name_, value.sizeCount());
    }
    return required(value.sizes());
}

const PickleValue& TensorRebuilder::item(const PickleValue& sequence, size_t index) const {
    require(index < sequence.items.size());
    return *sequence.items[index];
}

void TensorRebuilder::require(bool holds) const {
    if (!holds) {
        failNotUnderstood(path_, "tensor '{}' lacks a valid storage, shape or layout", name_);
    }
}

} // namespace ws
