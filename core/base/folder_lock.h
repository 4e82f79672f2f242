#pragma once

#include "base/file.h"

#include <optional>

namespace ws {

/// Marks a folder as in use. The mark ends with this object, or with the process however that ends.
class FolderLock {
public:
    /// Empty if the folder is in use, or is not there.
    static std::optional<FolderLock> tryToTake(const fs::path& folder);

private:
    explicit FolderLock(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

    Descriptor descriptor_;
};

} // namespace ws
