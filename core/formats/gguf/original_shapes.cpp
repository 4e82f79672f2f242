#include "formats/gguf/original_shapes.h"

#include "formats/refusals.h"
#include "tensor/layout.h"

namespace ws {

std::string originalShapeKey(std::string_view tensor) {
    return fmt::format("comfy.gguf.orig_shape.{}", tensor);
}

void restoreOriginalShapes(Checkpoint& checkpoint) {
    Container& container = checkpoint.container;
    const std::string prefix = originalShapeKey("");
    std::map<std::string_view, const Property*> keys;
    for (const Property& property : container.properties) {
        if (property.key.starts_with(prefix)) {
            keys.emplace(std::string_view(property.key).substr(prefix.size()), &property);
        }
    }
    for (StoredTensor& tensor : checkpoint.tensors) {
        const auto key = keys.find(tensor.name);
        if (key == keys.end()) {
            continue;
        }
        const Property& property = *key->second;
        const fs::path& path = container.weightFiles.front()->path();
        if (const auto rank = static_cast<size_t>(property.length); rank > limits::rank) {
            failPastRankLimit(path, tensor.name, rank);
        }
        const Json stated = property.whole ? property.whole() : property.value;
        const std::optional<Shape> shape = asSizes(&stated);
        if (!shape || elementCount(*shape) != tensor.values->elements()) {
            failNotUnderstood(path, "its key {} is no shape for {}", property.key,
                              countOf(tensor.values->elements(), "value"));
        }
        const std::string unreadable(tensor.values->whyUnreadable());
        tensor.values =
            unreadable.empty() ? reshaped(tensor.values, *shape) : unreadableTensor(DType::F32, *shape, unreadable);
    }
}

} // namespace ws
