#pragma once

#include "base/key.h"

#include <filesystem>
#include <memory>

namespace ws {

/// Where a file's bytes come from. Readers use it through `InputFile`, from any thread.
class ByteSource {
public:
    ByteSource(int64_t size, const Key& identity) : size_(size), identity_(identity) {}
    virtual ~ByteSource() = default;

    int64_t size() const { return size_; }
    const Key& identity() const { return identity_; }

    /// The range lies within the file.
    virtual void read(int64_t offset, int64_t bytes, void* out) const = 0;
    virtual void requireUnchanged() const = 0;

private:
    int64_t size_;
    Key identity_;
};

std::unique_ptr<const ByteSource> openLocalFile(const std::filesystem::path& path);

} // namespace ws
