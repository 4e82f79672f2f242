#pragma once

#include "formats/checkpoint.h"
#include "formats/pytorch/pickle.h"
#include "formats/pytorch/zip.h"

namespace ws {

/// Turns the `torch._utils._rebuild_*` calls that a pickle records into tensors over the archive's storages.
class TensorRebuilder {
public:
    TensorRebuilder(InputFilePtr file, const ZipArchive& archive, std::string root)
        : file_(std::move(file)), archive_(archive), root_(std::move(root)) {}

    static bool isTensor(const PickleValue& value);

    /// Empty for the kinds that are not read: sparse, nested, quantized, and subclasses.
    std::optional<StoredTensor> rebuild(const PickleValue& call, const std::string& name) const;

private:
    TensorPtr rebuildPlain(std::string_view function, const PickleValue& arguments, const std::string& name) const;
    const PickleValue& item(const PickleValue& sequence, size_t index, const std::string& name) const;
    int64_t sizeIn(const PickleValue& value, const std::string& name) const;
    Shape sizesIn(const PickleValue& sequence, const std::string& name) const;
    [[noreturn]] void failMalformed(const std::string& name) const;

    InputFilePtr file_;
    const ZipArchive& archive_;
    std::string root_;
};

} // namespace ws
