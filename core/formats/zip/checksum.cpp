#include "formats/zip/checksum.h"

#include <libdeflate.h>
#include <zlib.h>

namespace ws {
namespace {

/// Shorter reads are counted and not recorded, which bounds the spans. It is also more than an array's header in a
/// .npz file, which no tensor reads.
constexpr int64_t shortestRecordedRead = 4096;
constexpr int64_t longestGapRead = 1 << 20;

} // namespace

// libdeflate uses the processor's carry-less multiplication, and is several times faster than zlib.
uint32_t checksumAfter(uint32_t checksum, std::string_view bytes) {
    return bytes.empty() ? checksum : libdeflate_crc32(checksum, bytes.data(), bytes.size());
}

void ChecksummedRegion::read(Range range, std::byte* out) const {
    region_.file->read(region_.start + range.first, range.count, out);
    if (verdict_ == Verdict::Intact) {
        return;
    }
    if (range.count >= std::min(shortestRecordedRead, region_.bytes)) {
        record(range.first, {reinterpret_cast<const char*>(out), static_cast<size_t>(range.count)});
    }
    // After one pass in chunks nothing is left to read. After scattered reads, the rest costs no more than they did.
    const int64_t readSoFar = bytesRead_ += range.count;
    if (readSoFar + shortestRecordedRead >= region_.bytes || verdict_ == Verdict::Damaged) {
        complete(nullptr);
    }
}

void ChecksummedRegion::record(int64_t first, std::string_view bytes) const {
    Span span{first + std::ssize(bytes), checksumAfter(0, bytes)};
    const std::lock_guard lock(spansMutex_);
    auto next = spans_.lower_bound(first);
    const auto previous = next == spans_.begin() ? spans_.end() : std::prev(next);
    if ((next != spans_.end() && next->first < span.end) ||
        (previous != spans_.end() && previous->second.end > first)) {
        return;
    }
    const auto extend = [](Span& front, const Span& back) {
        front = {back.end, static_cast<uint32_t>(crc32_combine(front.checksum, back.checksum, back.end - front.end))};
    };
    if (next != spans_.end() && next->first == span.end) {
        extend(span, next->second);
        next = spans_.erase(next);
    }
    if (previous != spans_.end() && previous->second.end == first) {
        extend(previous->second, span);
    } else {
        spans_.emplace_hint(next, first, span);
    }
}

Range ChecksummedRegion::firstGap() const {
    const std::lock_guard lock(spansMutex_);
    auto next = spans_.begin();
    const int64_t first = next != spans_.end() && next->first == 0 ? next++->second.end : 0;
    return {first, std::min((next != spans_.end() ? next->first : region_.bytes) - first, longestGapRead)};
}

void ChecksummedRegion::complete(const Job* job) const {
    const std::lock_guard completing(completionMutex_);
    if (verdict_ == Verdict::Open) {
        for (Range gap = firstGap(); gap.count > 0; gap = firstGap()) {
            if (job != nullptr) {
                job->throwIfCancelled();
            }
            record(gap.first, region_.file->readString(region_.start + gap.first, gap.count));
        }
        const std::lock_guard lock(spansMutex_);
        const uint32_t found = spans_.empty() ? 0 : spans_.begin()->second.checksum;
        verdict_ = found == checksum_ ? Verdict::Intact : Verdict::Damaged;
    }
    if (verdict_ == Verdict::Damaged) {
        failDamaged(region_.file->path(), "its entry {} does not match its checksum", asUtf8(entryName_));
    }
}

TensorPtr checksummedTensor(std::shared_ptr<const ChecksummedRegion> entry) {
    const FileRegion& region = entry->region();
    const Key key = makeKey("checksummed", region.file->identity(), region.start, region.bytes);
    return makeTensor(DType::U8, {region.bytes}, key, [entry = std::move(entry)](Job&) {
        entry->region().file->requireUnchanged();
        return Reader{[entry](Range range, std::byte* out) { entry->read(range, out); }};
    });
}

void verifyEntriesRead(const Job& job, const Container& container) {
    job.forEach(std::ssize(container.checksummed), [&](int64_t index) {
        if (const ChecksummedRegion& entry = *container.checksummed[static_cast<size_t>(index)]; entry.wasRead()) {
            entry.verify(job);
        }
    });
}

} // namespace ws
