#include "formats/zip/inflate.h"

#include "formats/zip/checksum.h"

#include <zlib.h>

#include <optional>

namespace ws {
namespace {

class InflatedBytes final : public Tensor {
public:
    InflatedBytes(std::shared_ptr<Inflater> inflater, FileRegion stream, int64_t bytes, uint32_t checksum)
        : Tensor(DType::U8, {bytes}, makeKey("inflated", stream.file->identity(), stream.start, bytes)),
          inflater_(std::move(inflater)), stream_(std::move(stream)), checksum_(checksum) {}

    Reader prepare(Job& job) const override {
        stream_.file->requireUnchanged();
        SpillFile& spill = inflater_->spillFor(stream_.file->path());
        const std::lock_guard lock(mutex_);
        if (!offset_) {
            offset_ = spill.reserve(bytes());
        }
        if (!unpacked_) {
            unpack(job, spill, *offset_);
            unpacked_ = true;
        }
        return Reader{[&spill, owner = inflater_, offset = *offset_](Range range, std::byte* out) {
            spill.read(offset + range.first, range.count, out);
        }};
    }

private:
    void unpack(const Job& job, const SpillFile& spill, int64_t offset) const {
        uint32_t checksum = 0;
        inflateStream(stream_, bytes(), [&](std::string_view piece) {
            job.throwIfCancelled();
            checksum = checksumAfter(checksum, piece);
            spill.write(offset, piece.data(), std::ssize(piece));
            offset += std::ssize(piece);
        });
        if (checksum_ != 0 && checksum != checksum_) {
            failDamaged(stream_.file->path(), "the checksum of a compressed entry is wrong");
        }
    }

    std::shared_ptr<Inflater> inflater_;
    FileRegion stream_;
    uint32_t checksum_;
    mutable std::mutex mutex_;
    mutable std::optional<int64_t> offset_;
    mutable bool unpacked_ = false;
};

} // namespace

void inflateStream(const FileRegion& stream, int64_t bytes, const std::function<void(std::string_view)>& take) {
    z_stream zlib{};
    if (inflateInit2(&zlib, -MAX_WBITS) != Z_OK) {
        throw std::bad_alloc();
    }
    const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&zlib, inflateEnd);
    std::vector<Bytef> input(static_cast<size_t>(std::min({chunkElements, stream.bytes, bytes + 1024})));
    std::vector<Bytef> output(static_cast<size_t>(std::min(chunkElements, bytes)));
    int64_t consumed = 0;
    for (int status = Z_OK; bytes > 0;) {
        if (status != Z_OK) {
            failDamaged(stream.file->path(), "a compressed entry does not unpack to its size and checksum");
        }
        if (zlib.avail_in == 0 && consumed < stream.bytes) {
            const int64_t count = std::min<int64_t>(std::ssize(input), stream.bytes - consumed);
            stream.file->read(stream.start + consumed, count, input.data());
            consumed += count;
            zlib.next_in = input.data();
            zlib.avail_in = static_cast<uInt>(count);
        }
        zlib.next_out = output.data();
        zlib.avail_out = static_cast<uInt>(std::min<int64_t>(std::ssize(output), bytes));
        status = inflate(&zlib, Z_NO_FLUSH);
        const int64_t count = zlib.next_out - output.data();
        take({reinterpret_cast<const char*>(output.data()), static_cast<size_t>(count)});
        bytes -= count;
    }
}

SpillFile& Inflater::spillFor(const fs::path& source) {
    const std::lock_guard lock(mutex_);
    if (!spill_) {
        spill_ = std::make_unique<SpillFile>(source);
    }
    return *spill_;
}

TensorPtr inflatedTensor(std::shared_ptr<Inflater> inflater, FileRegion stream, int64_t bytes, uint32_t checksum) {
    return std::make_shared<InflatedBytes>(std::move(inflater), std::move(stream), bytes, checksum);
}

} // namespace ws
