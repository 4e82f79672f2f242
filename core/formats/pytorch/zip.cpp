#include "formats/pytorch/zip.h"

#include "base/checked.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <cstring>

namespace ws {

/// minizip reads a byte at a time, so it goes through a small buffer. Exceptions wait here for it to return.
struct ZipArchive::Stream {
    InputFilePtr file;
    int64_t position = 0;
    int64_t bufferStart = 0;
    std::string buffer{};
    std::exception_ptr failure{};

    int64_t read(void* out, int64_t wanted) {
        constexpr int64_t bufferBytes = 4096;
        const int64_t left = file->size() - position;
        const int64_t bytes = std::min(wanted, left);
        if (position < bufferStart || position + bytes > bufferStart + std::ssize(buffer)) {
            buffer = file->readString(position, std::min(left, std::max(bytes, bufferBytes)));
            bufferStart = position;
        }
        std::memcpy(out, buffer.data() + (position - bufferStart), static_cast<size_t>(bytes));
        position += bytes;
        return bytes;
    }
};

namespace {

constexpr int64_t wholeEntryLimit = int64_t{100} << 20;

ZipArchive::Stream& streamOf(void* pointer) {
    return *static_cast<ZipArchive::Stream*>(pointer);
}

zlib_filefunc64_def callbacksFor(ZipArchive::Stream& stream) {
    zlib_filefunc64_def callbacks{};
    callbacks.opaque = &stream;
    callbacks.zopen64_file = [](void* opaque, const void*, int) { return opaque; };
    callbacks.zclose_file = [](void*, void*) { return 0; };
    callbacks.zerror_file = [](void*, void* self) { return streamOf(self).failure ? 1 : 0; };
    callbacks.ztell64_file = [](void*, void* self) { return static_cast<ZPOS64_T>(streamOf(self).position); };
    callbacks.zread_file = [](void*, void* self, void* out, uLong bytes) -> uLong {
        try {
            return static_cast<uLong>(streamOf(self).read(out, static_cast<int64_t>(bytes)));
        } catch (...) {
            streamOf(self).failure = std::current_exception();
            return 0;
        }
    };
    callbacks.zseek64_file = [](void*, void* self, ZPOS64_T offset, int origin) -> long {
        ZipArchive::Stream& target = streamOf(self);
        const int64_t size = target.file->size();
        const int64_t base = origin == ZLIB_FILEFUNC_SEEK_SET   ? 0
                             : origin == ZLIB_FILEFUNC_SEEK_CUR ? target.position
                                                                : size;
        if (offset > static_cast<ZPOS64_T>(size - base)) {
            return -1;
        }
        target.position = base + static_cast<int64_t>(offset);
        return 0;
    };
    return callbacks;
}

} // namespace

ZipArchive::ZipArchive(InputFilePtr file)
    : stream_(std::make_unique<Stream>(Stream{std::move(file)})), archive_(nullptr, unzClose) {
    zlib_filefunc64_def callbacks = callbacksFor(*stream_);
    archive_.reset(unzOpen2_64("", &callbacks));
    if (!archive_ && !stream_->failure) {
        failAt(stream_->file->path(),
               "the file is truncated, since its zip directory is missing; download or copy it again.");
    }
    check(archive_ != nullptr);
    std::string name(UINT16_MAX, '\0');
    int status = unzGoToFirstFile(archive_.get());
    for (; status == UNZ_OK; status = unzGoToNextFile(archive_.get())) {
        unz_file_info64 info{};
        unz64_file_pos position{};
        check(unzGetCurrentFileInfo64(archive_.get(), &info, name.data(), name.size(), nullptr, 0, nullptr, 0) ==
                  UNZ_OK &&
              unzGetFilePos64(archive_.get(), &position) == UNZ_OK && info.uncompressed_size <= INT64_MAX);
        const bool encrypted = (info.flag & 1) != 0;
        const Entry entry{static_cast<int64_t>(info.uncompressed_size), info.compression_method != 0,
                          position.pos_in_zip_directory, position.num_of_file};
        check(!encrypted && (entry.compressed || info.compressed_size == info.uncompressed_size) &&
              entries_.emplace(name.substr(0, info.size_filename), entry).second);
    }
    // With exactly 65,535 entries minizip ignores the count, and stops at the first record that is no entry.
    check(status == UNZ_END_OF_LIST_OF_FILE || entries_.size() == UINT16_MAX);
}

ZipArchive::~ZipArchive() = default;

const ZipArchive::Entry* ZipArchive::find(const std::string& name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second;
}

int64_t ZipArchive::dataOffset(const Entry& entry) const {
    open(entry);
    const ZPOS64_T offset = unzGetCurrentFileZStreamPos64(archive_.get());
    check(offset <= INT64_MAX);
    stream_->file->requireSize(checkedAdd(static_cast<int64_t>(offset), entry.bytes));
    return static_cast<int64_t>(offset);
}

std::string ZipArchive::read(const Entry& entry) const {
    if (entry.bytes > wholeEntryLimit) {
        failAt(stream_->file->path(), "its pickle has {} bytes, and the limit is {}; save the state dict alone.",
               entry.bytes, wholeEntryLimit);
    }
    open(entry);
    std::string bytes(static_cast<size_t>(entry.bytes), '\0');
    check(unzReadCurrentFile(archive_.get(), bytes.data(), static_cast<unsigned>(bytes.size())) == entry.bytes);
    unz_file_info64 info{};
    check(unzGetCurrentFileInfo64(archive_.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK);
    // PyTorch can be told to skip checksums, and then writes zero.
    check(unzCloseCurrentFile(archive_.get()) == UNZ_OK || info.crc == 0);
    return bytes;
}

void ZipArchive::open(const Entry& entry) const {
    const unz64_file_pos position{entry.directoryOffset, entry.number};
    check(unzGoToFilePos64(archive_.get(), &position) == UNZ_OK && unzOpenCurrentFile(archive_.get()) == UNZ_OK);
}

void ZipArchive::check(bool succeeded) const {
    if (stream_->failure) {
        std::rethrow_exception(stream_->failure);
    }
    if (!succeeded) {
        failDamaged(stream_->file->path(), "its zip directory or a checksum is wrong");
    }
}

} // namespace ws
