#pragma once

#include "formats/checkpoint.h"

#include <span>

namespace ws {

/// Pickles tensors as `torch.save` does, each over a whole storage, and numbers the storages. Call it in the order of
/// the pickle, since a tensor that comes again is only named.
class TensorPickler {
public:
    struct Array {
        DType dtype;
        Shape shape;
        Key storage; ///< Arrays with the same one share their bytes
    };

    struct Flags {
        bool isParameter = false;
        bool requiresGrad = false;
    };

    std::string plain(const Array& array, Flags flags);
    /// `parts` has an array for each of the encoding's.
    std::string nested(const Encoding& encoding, std::span<const Array> parts, Flags flags);

    /// By their numbers.
    const std::vector<int64_t>& storageBytes() const { return storageBytes_; }
    size_t storageOf(const Array& array) const { return storages_.at(array.storage); }

private:
    std::string rebuilt(const Array& array, bool requiresGrad);

    std::map<Key, size_t> storages_;
    std::vector<int64_t> storageBytes_;
    std::map<Key, uint32_t> memo_;
};

} // namespace ws
