#pragma once

#include "formats/pytorch/pickle.h"
#include "tensor/tensor.h"

#include <map>

namespace ws {

/// Where a file keeps the bytes that its pickle refers to.
struct Storages {
    /// A tensor of bytes, or null if the file has no such storage.
    std::function<TensorPtr(std::string_view key)> find;
    bool bigEndian = false;
    /// The file is cut short, so a tensor whose storage is absent is left out, and is no contradiction.
    bool isTruncated = false;
};

/// A pickle's ("storage", class, key, device, length), to which the pre-zip format may add a view.
struct StorageReference {
    std::string_view className; ///< "FloatStorage"
    std::string_view key;
    int64_t length = 0;
    int64_t viewOffset = 0;

    /// Empty for any other value.
    static std::optional<StorageReference> in(const PickleValue& value);

    /// The type of its elements or, for a quantized class, of their codes. Null if the class is not known.
    const ElementType* type() const;
    /// What `length` counts in. Fails if the class is not known.
    int64_t unitBytes(const fs::path& path) const;
};

/// "torch.FloatTensor", "torch.cuda.HalfTensor" and the like, which the first releases pickled.
bool isTypedTensorClass(std::string_view name);

/// By key. Formats that do not record a storage's size are laid out from these.
std::map<std::string_view, StorageReference> storageReferences(const Pickle& pickle);

/// Finds storages in a table of those that are there.
std::function<TensorPtr(std::string_view)> findingIn(std::map<std::string_view, TensorPtr> table);

} // namespace ws
