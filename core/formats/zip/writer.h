#pragma once

#include "base/file.h"

#include <vector>

namespace ws {

/// Where everything goes in a zip file of uncompressed entries, each of which starts at a multiple of 64 bytes.
class ZipLayout {
public:
    struct Entry {
        std::string name;
        int64_t bytes;
        int64_t headerOffset;
        int64_t dataOffset;
    };

    /// Returns the entry's number.
    size_t add(std::string name, int64_t bytes);

    const std::vector<Entry>& entries() const { return entries_; }
    int64_t directoryOffset() const { return end_; }
    int64_t fileBytes() const;

private:
    std::vector<Entry> entries_;
    int64_t end_ = 0;
    int64_t directoryBytes_ = 0;
};

/// Fills a file by a layout. The entries' bytes may come in any order and from any thread, each exactly once.
class ZipWriter {
public:
    ZipWriter(const ZipLayout& layout, const OutputFile& file)
        : layout_(layout), file_(file), checksums_(layout.entries().size()) {}

    void write(size_t entry, int64_t offset, const void* data, int64_t bytes);
    /// Writes the directory and the headers, without which the file is no zip file.
    void finish() const;

private:
    const ZipLayout& layout_;
    const OutputFile& file_;
    std::vector<std::atomic<uint32_t>> checksums_;
};

} // namespace ws
