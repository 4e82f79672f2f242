#pragma once

#include "base/file.h"

#include <optional>
#include <unordered_map>

namespace ws {

/// The directory of a zip file, read through minizip. Not thread-safe.
class ZipArchive {
public:
    struct Entry {
        int64_t bytes;
        bool compressed;
        uint64_t directoryOffset;
        uint64_t number;
    };

    explicit ZipArchive(InputFilePtr file);
    ~ZipArchive();

    const std::unordered_map<std::string, Entry>& entries() const { return entries_; }
    const Entry* find(const std::string& name) const;

    /// Where an uncompressed entry's bytes start in the file.
    int64_t dataOffset(const Entry& entry) const;

    /// A whole entry, with its checksum verified.
    std::string read(const Entry& entry) const;

    struct Stream;

private:
    void open(const Entry& entry) const;
    void check(bool succeeded) const;

    std::unique_ptr<Stream> stream_;
    std::unique_ptr<void, int (*)(void*)> archive_;
    std::unordered_map<std::string, Entry> entries_;
};

} // namespace ws
