#pragma once

#include "formats/zip/checksum.h"
#include "formats/zip/inflate.h"

#include <unordered_map>

namespace ws {

/// The directory of a zip file, zip64 included. It is read by hand because the libraries do not say where an entry's
/// bytes are, except minizip, which in Debian 12 misreads every file past 4 GB.
class ZipArchive {
public:
    struct Entry {
        int64_t bytes;
        int64_t storedBytes;
        int64_t headerOffset;
        uint32_t checksum; ///< Zero if PyTorch was told to skip checksums
        bool deflated;
        std::string_view name{};
        mutable std::shared_ptr<const ChecksummedRegion> checksummed{}; ///< Made on first use
    };

    /// Null if the directory is missing, as in a truncated file.
    static std::unique_ptr<ZipArchive> open(const FileRegion& region);

    const fs::path& path() const { return region_.file->path(); }
    const std::unordered_map<std::string, Entry>& entries() const { return entries_; }
    const Entry* find(const std::string& name) const;

    /// An entry as a tensor of bytes, which verifies its checksum. A compressed one is unpacked when it is first
    /// prepared.
    TensorPtr bytesOf(const Entry& entry) const;
    /// Where its bytes are, compressed or not.
    FileRegion dataOf(const Entry& entry) const;
    /// Adds every uncompressed entry that has a checksum to the container's.
    void listChecksums(Container& container) const;

    /// At most `limit` bytes from the start of an entry. If that is all of it, its checksum is verified.
    std::string read(const Entry& entry, int64_t limit) const;

private:
    explicit ZipArchive(FileRegion region) : region_(std::move(region)) {}

    void readDirectory(int64_t endRecord);
    /// Takes one record off the front of the directory.
    void addEntry(std::string_view& directory);
    /// Null for a compressed entry, and for one without a checksum.
    const std::shared_ptr<const ChecksummedRegion>& checksummed(const Entry& entry) const;
    std::string bytesAt(int64_t offset, int64_t bytes) const;
    void check(bool holds) const;

    FileRegion region_;
    std::unordered_map<std::string, Entry> entries_;
    std::shared_ptr<Inflater> inflater_ = std::make_shared<Inflater>();
};

/// The record before each entry's data.
struct LocalHeader {
    static constexpr std::string_view mark = "PK\x03\x04";
    static constexpr int64_t bytes = 30;

    explicit LocalHeader(std::string_view record);

    bool isStored;
    int64_t nameBytes;
    int64_t dataOffset; ///< From the start of the record
};

} // namespace ws
