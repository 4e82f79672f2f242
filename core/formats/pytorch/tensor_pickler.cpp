#include "formats/pytorch/tensor_pickler.h"

#include "formats/pytorch/jagged.h"
#include "formats/pytorch/pickled.h"

namespace ws {
namespace {

std::string parameter(const std::string& data, bool requiresGrad) {
    return pickled::call("torch._utils._rebuild_parameter",
                         {data, pickled::boolean(requiresGrad), pickled::orderedDictionary({})});
}

bool canTrackGradient(DType dtype) {
    return isFloat(dtype) || elementType(dtype).kind == NumberKind::Complex;
}

} // namespace

std::string TensorPickler::rebuilt(const Array& array, bool requiresGrad) {
    const ElementType& type = elementType(array.dtype);
    const int64_t elements = elementCount(array.shape);
    const int64_t bytes = checkedMul(elements, type.bytes);
    const auto [storage, isNew] = storages_.emplace(array.storage, storageBytes_.size());
    if (isNew) {
        storageBytes_.push_back(bytes);
    }
    // The newer types have no class of storage, and are named after the view instead.
    const bool isTyped = !type.torchStorage.empty();
    pickled::Items arguments{pickled::persistent({pickled::text("storage"),
                                                  pickled::global(isTyped ? fmt::format("torch.{}", type.torchStorage)
                                                                          : "torch.storage.UntypedStorage"),
                                                  pickled::text(std::to_string(storage->second)), pickled::text("cpu"),
                                                  pickled::integer(isTyped ? elements : bytes)}),
                             pickled::integer(0),
                             pickled::integers(array.shape),
                             pickled::integers(rowMajorStrides(array.shape)),
                             pickled::boolean(requiresGrad),
                             pickled::orderedDictionary({})};
    if (!isTyped) {
        arguments.push_back(pickled::global(fmt::format("torch.{}", type.name)));
    }
    return pickled::call(isTyped ? "torch._utils._rebuild_tensor_v2" : "torch._utils._rebuild_tensor_v3", arguments);
}

// Tied parameters must be one object to get one gradient, and jagged tensors combine only if their offsets are.
std::string TensorPickler::plain(const Array& array, Flags flags) {
    const bool requiresGrad = flags.requiresGrad && canTrackGradient(array.dtype);
    const auto [slot, isNew] =
        memo_.emplace(makeKey("object", array.storage, flags.isParameter, requiresGrad), memo_.size());
    if (!isNew) {
        return pickled::recalled(slot->second);
    }
    return pickled::memoized(flags.isParameter ? parameter(rebuilt(array, false), requiresGrad)
                                               : rebuilt(array, requiresGrad),
                             slot->second);
}

std::string TensorPickler::nested(const Encoding& encoding, std::span<const Array> parts, Flags flags) {
    const JaggedEncoding* jagged = JaggedEncoding::of(encoding);
    pickled::Items items;
    for (size_t part = 0; part < parts.size(); ++part) {
        const std::string keyword = jagged != nullptr ? pickled::text(encoding.parts[part].name.substr(1)) : "";
        items.push_back(keyword + plain(parts[part], {false, part == 0 && flags.requiresGrad && !flags.isParameter}));
    }
    if (jagged == nullptr) {
        const std::string tensor = pickled::call("torch._utils._rebuild_nested_tensor", items);
        return flags.isParameter ? parameter(tensor, flags.requiresGrad) : tensor;
    }
    // PyTorch keeps such a length as the shape of an empty tensor.
    pickled::Items known;
    for (const auto& [name, length] : jagged->knownLengths) {
        known.push_back(pickled::text(name) + plain({DType::F32, {length, 0}, makeKey("length", length)}, {}));
    }
    items.push_back(pickled::text("_ragged_idx") + pickled::integer(static_cast<int64_t>(jagged->raggedDimension) + 1));
    items.push_back(pickled::text("_metadata_cache") + pickled::dictionary(known));
    items.push_back(pickled::text("requires_grad") + pickled::boolean(jagged->tracksGradient));
    return pickled::call("torch._tensor._rebuild_from_type_v2",
                         {pickled::global("torch.nested._internal.nested_tensor._rebuild_njt"),
                          pickled::global("torch.nested._internal.nested_tensor.NestedTensor"),
                          pickled::tuple({pickled::dictionary(items)}), pickled::dictionary({})});
}

} // namespace ws
