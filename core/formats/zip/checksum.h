#pragma once

#include "formats/checkpoint.h"

#include <mutex>

namespace ws {

/// Continues a CRC-32, which starts at zero.
uint32_t checksumAfter(uint32_t checksum, std::string_view bytes);

/// An uncompressed zip entry, whose CRC-32 is verified by the reads that its tensors make anyway. They may come in any
/// order and from any thread. The read that completes a wrong checksum fails, and so does every later one.
class ChecksummedRegion {
public:
    ChecksummedRegion(FileRegion region, std::string entryName, uint32_t checksum)
        : region_(std::move(region)), entryName_(std::move(entryName)), checksum_(checksum) {}

    const FileRegion& region() const { return region_; }
    void read(Range range, std::byte* out) const;
    bool wasRead() const { return bytesRead_ > 0; }

    /// Reads whatever no read has covered, and fails if the checksum is wrong.
    void verify(const Job& job) const { complete(&job); }

private:
    enum class Verdict : uint8_t { Open, Intact, Damaged };

    /// Consecutive bytes whose checksum is known.
    struct Span {
        int64_t end;
        uint32_t checksum;
    };

    void record(int64_t first, std::string_view bytes) const;
    /// Empty once one span covers the entry.
    Range firstGap() const;
    void complete(const Job* job) const;

    FileRegion region_;
    std::string entryName_;
    uint32_t checksum_;
    mutable std::atomic<Verdict> verdict_ = Verdict::Open;
    mutable std::atomic<int64_t> bytesRead_ = 0;
    mutable std::mutex spansMutex_;
    mutable std::mutex completionMutex_;
    mutable std::map<int64_t, Span> spans_; ///< By their first byte. None touches another.
};

/// The entry as a tensor of bytes.
TensorPtr checksummedTensor(std::shared_ptr<const ChecksummedRegion> entry);

/// Verifies the entries that were read only in part, as a slice's or a narrowed tensor's are. A job calls it before it
/// keeps what it made from those values.
void verifyEntriesRead(const Job& job, const Container& container);

} // namespace ws
