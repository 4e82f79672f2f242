// The records are those of PKWARE's APPNOTE.TXT. No library lets threads fill entries out of order.

#include "formats/zip/writer.h"

#include "base/checked.h"
#include "formats/zip/archive.h"

#include "formats/zip/records.h"
#include <zlib.h>

namespace ws {
namespace {

using Entry = ZipLayout::Entry;

constexpr int64_t alignment = 64;
constexpr int64_t seeZip64 = UINT32_MAX;
constexpr int64_t zip64Version = 45;
constexpr int64_t firstOf1980 = 0x21; // A fixed date keeps the bytes the same from run to run.
constexpr int64_t fieldHeaderBytes = 4;

/// Little-endian numbers and text, one after another.
class Record {
public:
    explicit Record(std::string_view mark = "") : bytes_(mark) {}

    Record& u16(int64_t number) { return add(std::min<int64_t>(number, UINT16_MAX), 2); }
    Record& u32(int64_t number) { return add(std::min(number, seeZip64), 4); }
    Record& u64(int64_t number) { return add(number, 8); }
    Record& text(std::string_view more) {
        bytes_.append(more);
        return *this;
    }

    const std::string& bytes() const { return bytes_; }

private:
    Record& add(int64_t number, size_t size) { return text({reinterpret_cast<const char*>(&number), size}); }

    std::string bytes_;
};

/// The field for those of the numbers that do not fit in 32 bits.
std::string zip64Field(std::initializer_list<int64_t> numbers) {
    Record wide;
    for (const int64_t number : numbers) {
        if (number >= seeZip64) {
            wide.u64(number);
        }
    }
    return wide.bytes().empty()
               ? ""
               : Record().u16(zip::wideFieldsId).u16(std::ssize(wide.bytes())).text(wide.bytes()).bytes();
}

/// What a local header and a record of the directory have in common.
std::string description(const Entry& entry, uint32_t checksum, const std::string& fields) {
    Record record;
    record.u16(zip64Version).u16(0).u16(0).u16(0).u16(firstOf1980); // No flags, no compression, at midnight
    record.u32(checksum).u32(entry.bytes).u32(entry.bytes).u16(std::ssize(entry.name)).u16(std::ssize(fields));
    return record.bytes();
}

std::string localHeader(const Entry& entry, uint32_t checksum) {
    std::string fields = zip64Field({entry.bytes, entry.bytes});
    const int64_t unpadded = LocalHeader::bytes + std::ssize(entry.name) + std::ssize(fields) + fieldHeaderBytes;
    const int64_t padding = (alignment - (entry.headerOffset % alignment + unpadded) % alignment) % alignment;
    // The field that PyTorch pads with.
    fields += Record("FB").u16(padding).text(std::string(static_cast<size_t>(padding), 'Z')).bytes();
    return Record(LocalHeader::mark).text(description(entry, checksum, fields)).text(entry.name).text(fields).bytes();
}

std::string directoryRecord(const Entry& entry, uint32_t checksum) {
    const std::string fields = zip64Field({entry.bytes, entry.bytes, entry.headerOffset});
    Record record(zip::directoryMark);
    record.u16(zip64Version).text(description(entry, checksum, fields));
    record.u16(0).u16(0).u16(0).u32(0); // No comment, the first disk, no attributes
    return record.u32(entry.headerOffset).text(entry.name).text(fields).bytes();
}

/// The zip64 end record, its locator, and the classic end record.
std::string endRecords(int64_t entries, int64_t offset, int64_t bytes) {
    constexpr int64_t restOfRecord = 44;
    Record record(zip::wideEndMark);
    record.u64(restOfRecord).u16(zip64Version).u16(zip64Version).u32(0).u32(0);
    record.u64(entries).u64(entries).u64(bytes).u64(offset);
    record.text(zip::wideLocatorMark).u32(0).u64(checkedAdd(offset, bytes)).u32(1);
    record.text(zip::endMark).u16(0).u16(0).u16(entries).u16(entries).u32(bytes).u32(offset).u16(0);
    return record.bytes();
}

} // namespace

size_t ZipLayout::add(std::string name, int64_t bytes) {
    Entry entry{std::move(name), bytes, end_, 0};
    entry.dataOffset = checkedAdd(end_, std::ssize(localHeader(entry, 0)));
    end_ = checkedAdd(entry.dataOffset, bytes);
    directoryBytes_ += std::ssize(directoryRecord(entry, 0));
    entries_.push_back(std::move(entry));
    return entries_.size() - 1;
}

int64_t ZipLayout::fileBytes() const {
    return checkedAdd(end_, directoryBytes_ + std::ssize(endRecords(0, 0, 0)));
}

// A CRC is linear: the whole's is the XOR of its pieces', each carried over the bytes that follow it.
void ZipWriter::write(size_t entry, int64_t offset, const void* data, int64_t bytes) {
    const Entry& place = layout_.entries()[entry];
    if (offset < 0 || bytes > place.bytes - offset) {
        throw std::logic_error("A write passes the end of its zip entry.");
    }
    file_.write(place.dataOffset + offset, data, bytes);
    const uLong piece = crc32_z(0, static_cast<const Bytef*>(data), static_cast<size_t>(bytes));
    checksums_[entry] ^= static_cast<uint32_t>(crc32_combine(piece, 0, place.bytes - offset - bytes));
}

void ZipWriter::finish() const {
    const std::vector<Entry>& entries = layout_.entries();
    std::string directory;
    for (size_t index = 0; index < entries.size(); ++index) {
        directory += directoryRecord(entries[index], checksums_[index]);
    }
    directory += endRecords(std::ssize(entries), layout_.directoryOffset(), std::ssize(directory));
    file_.write(layout_.directoryOffset(), directory);
    // Backwards, since the first header is what makes the file look like a checkpoint.
    for (size_t index = entries.size(); index-- > 0;) {
        file_.write(entries[index].headerOffset, localHeader(entries[index], checksums_[index]));
    }
}

} // namespace ws
