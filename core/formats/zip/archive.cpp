#include "formats/zip/archive.h"

#include "base/limits.h"
#include "base/text.h"
#include "tensor/layout.h"

#include "formats/zip/records.h"
#include <zlib.h>

namespace ws {
namespace {

using namespace zip;

// No deflate stream grows more than 1032 times.
constexpr int64_t largestDeflateRatio = 1040;

/// A little-endian field. One that is too large comes back negative.
int64_t fieldOf(std::string_view record, size_t offset, size_t bytes) {
    int64_t value = 0;
    record.substr(std::min(offset, record.size()), bytes).copy(reinterpret_cast<char*>(&value), bytes);
    return value;
}

/// The end record comes last, but for a comment of its own.
std::optional<int64_t> findEndRecord(const FileRegion& region) {
    for (const int64_t reach : {endBytes, endBytes + UINT16_MAX}) {
        const int64_t start = std::max<int64_t>(region.bytes - reach, 0);
        const std::string tail = region.file->readString(region.start + start, region.bytes - start);
        for (size_t at = tail.rfind(endMark); at != std::string::npos;
             at = at == 0 ? std::string::npos : tail.rfind(endMark, at - 1)) {
            if (static_cast<int64_t>(at) + endBytes + fieldOf(tail, at + 20, 2) <= std::ssize(tail)) {
                return start + static_cast<int64_t>(at);
            }
        }
    }
    return std::nullopt;
}

/// A 32-bit field that is all ones stands for the next 64-bit one in the zip64 extra field.
void widen(ZipArchive::Entry& entry, std::string_view extra) {
    while (extra.size() >= 4 && fieldOf(extra, 0, 2) != wideFieldsId) {
        extra.remove_prefix(std::min(extra.size(), 4 + static_cast<size_t>(fieldOf(extra, 2, 2))));
    }
    size_t next = 4;
    for (int64_t* field : {&entry.bytes, &entry.storedBytes, &entry.headerOffset}) {
        if (*field == UINT32_MAX && next + 8 <= extra.size()) {
            *field = fieldOf(extra, next, 8);
            next += 8;
        }
    }
}

} // namespace

LocalHeader::LocalHeader(std::string_view record)
    : isStored(fieldOf(record, 8, 2) == 0), nameBytes(fieldOf(record, 26, 2)),
      dataOffset(bytes + nameBytes + fieldOf(record, 28, 2)) {}

std::unique_ptr<ZipArchive> ZipArchive::open(const FileRegion& region) {
    const std::optional<int64_t> endRecord = findEndRecord(region);
    if (!endRecord) {
        return nullptr;
    }
    std::unique_ptr<ZipArchive> archive(new ZipArchive(region));
    archive->readDirectory(*endRecord);
    return archive;
}

void ZipArchive::readDirectory(int64_t endRecord) {
    const std::string end = bytesAt(endRecord, endBytes);
    int64_t count = fieldOf(end, 10, 2);
    int64_t bytes = fieldOf(end, 12, 4);
    int64_t offset = fieldOf(end, 16, 4);
    int64_t directoryEnd = endRecord;
    if (const int64_t wide = endRecord - wideLocatorBytes - wideEndBytes; wide >= 0) {
        const std::string records = bytesAt(wide, wideEndBytes + wideLocatorBytes);
        if (records.starts_with(wideEndMark) && records.substr(wideEndBytes).starts_with(wideLocatorMark)) {
            count = fieldOf(records, 32, 8);
            bytes = fieldOf(records, 40, 8);
            offset = fieldOf(records, 48, 8);
            directoryEnd = wide;
        }
    }
    if (count > limits::tensors || bytes > limits::zipDirectoryBytes) {
        failAt(path(), "its zip directory passes the limit of {} entries or {}; check that it is the right file.",
               formatCount(limits::tensors), formatBytes(limits::zipDirectoryBytes));
    }
    check(count >= 0 && bytes >= 0 && offset >= 0 && offset <= directoryEnd - bytes);
    if (offset < directoryEnd - bytes) {
        failAt(path(), "it holds several zip files in a row, as a part of a distributed checkpoint does; "
                       "open the folder with its .metadata, or download it again.");
    }
    const std::string directory = bytesAt(offset, bytes);
    for (std::string_view rest = directory; !rest.empty();) {
        addEntry(rest);
    }
    // A writer without zip64 lets the count wrap.
    check(std::ssize(entries_) == count || (std::ssize(entries_) & UINT16_MAX) == count);
    int64_t inflatedBytes = 0;
    int64_t storedBytes = 0;
    for (const auto& [name, entry] : entries_) {
        inflatedBytes = checkedAdd(inflatedBytes, entry.deflated ? entry.bytes : 0);
        storedBytes = checkedAdd(storedBytes, entry.storedBytes);
    }
    if (inflatedBytes > limits::inflatedBytes) {
        failAt(path(), "it would unpack to more than the limit of {}; save it without compression.",
               formatBytes(limits::inflatedBytes));
    }
    // Entries that add up to more than the file overlap, which is how a small file unpacks to a huge one.
    check(storedBytes <= region_.bytes && std::ranges::all_of(entries_, [](const auto& named) {
              const Entry& entry = named.second;
              return entry.deflated ? entry.bytes / largestDeflateRatio <= entry.storedBytes
                                    : entry.bytes == entry.storedBytes;
          }));
}

void ZipArchive::addEntry(std::string_view& directory) {
    const auto nameBytes = static_cast<size_t>(fieldOf(directory, 28, 2));
    const auto extraBytes = static_cast<size_t>(fieldOf(directory, 30, 2));
    const size_t recordBytes =
        directoryRecordBytes + nameBytes + extraBytes + static_cast<size_t>(fieldOf(directory, 32, 2));
    check(directory.starts_with(directoryMark) && recordBytes <= directory.size());
    const int64_t method = fieldOf(directory, 10, 2);
    if ((fieldOf(directory, 8, 2) & 1) != 0 || (method != 0 && method != Z_DEFLATED)) {
        failAt(path(), "it is encrypted, or compressed otherwise than by deflate; unpack and zip it again.");
    }
    Entry entry{fieldOf(directory, 24, 4), fieldOf(directory, 20, 4), fieldOf(directory, 42, 4),
                static_cast<uint32_t>(fieldOf(directory, 16, 4)), method == Z_DEFLATED};
    widen(entry, directory.substr(directoryRecordBytes + nameBytes, extraBytes));
    check(std::min({entry.bytes, entry.storedBytes, entry.headerOffset}) >= 0);
    const auto [added, isNew] = entries_.emplace(directory.substr(directoryRecordBytes, nameBytes), std::move(entry));
    if (!isNew) {
        failAt(path(), "two of its zip entries are both named '{}'; load it and save it again.", asUtf8(added->first));
    }
    added->second.name = added->first;
    directory.remove_prefix(recordBytes);
}

const ZipArchive::Entry* ZipArchive::find(const std::string& name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second;
}

FileRegion ZipArchive::dataOf(const Entry& entry) const {
    const std::string record = bytesAt(entry.headerOffset, LocalHeader::bytes);
    const LocalHeader header(record);
    const int64_t start = entry.headerOffset + header.dataOffset;
    check(record.starts_with(LocalHeader::mark) && header.isStored != entry.deflated &&
          entry.storedBytes <= region_.bytes - start);
    return {region_.file, region_.start + start, entry.storedBytes};
}

const std::shared_ptr<const ChecksummedRegion>& ZipArchive::checksummed(const Entry& entry) const {
    if (!entry.checksummed && !entry.deflated && entry.checksum != 0) {
        entry.checksummed =
            std::make_shared<const ChecksummedRegion>(dataOf(entry), std::string(entry.name), entry.checksum);
    }
    return entry.checksummed;
}

TensorPtr ZipArchive::bytesOf(const Entry& entry) const {
    if (const auto& region = checksummed(entry)) {
        return checksummedTensor(region);
    }
    const FileRegion data = dataOf(entry);
    return entry.deflated ? inflatedTensor(inflater_, data, entry.bytes, entry.checksum)
                          : fileTensor(data.file, data.start, DType::U8, {data.bytes});
}

void ZipArchive::listChecksums(Container& container) const {
    for (const auto& [name, entry] : entries_) {
        if (const auto& region = checksummed(entry)) {
            container.checksummed.push_back(region);
        }
    }
}

std::string ZipArchive::read(const Entry& entry, int64_t limit) const {
    const FileRegion data = dataOf(entry);
    const int64_t wanted = std::min(entry.bytes, limit);
    std::string bytes;
    if (entry.deflated) {
        bytes.reserve(static_cast<size_t>(wanted));
        inflateStream(data, wanted, [&](std::string_view piece) { bytes.append(piece); });
    } else {
        bytes = data.file->readString(data.start, wanted);
    }
    check(wanted < entry.bytes || entry.checksum == 0 || entry.checksum == checksumAfter(0, bytes));
    return bytes;
}

std::string ZipArchive::bytesAt(int64_t offset, int64_t bytes) const {
    check(offset <= region_.bytes - bytes);
    return region_.file->readString(region_.start + offset, bytes);
}

void ZipArchive::check(bool holds) const {
    if (!holds) {
        failDamaged(path(), "its zip directory or a checksum is wrong");
    }
}

} // namespace ws
