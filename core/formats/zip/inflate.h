#pragma once

#include "base/spill_file.h"
#include "tensor/tensor.h"

namespace ws {

/// Holds the unpacked entries of one zip file. A deflate stream cannot be read by position, so each is unpacked
/// once into a temporary file, and gives no value before its checksum has been verified.
class Inflater {
public:
    SpillFile& spillFor(const fs::path& source);

private:
    std::mutex mutex_;
    std::unique_ptr<SpillFile> spill_;
};

/// Hands the first `bytes` bytes that a deflate stream unpacks to, a piece at a time, to `take`.
void inflateStream(const FileRegion& stream, int64_t bytes, const std::function<void(std::string_view)>& take);

/// The `bytes` bytes that a deflate stream unpacks to.
TensorPtr inflatedTensor(std::shared_ptr<Inflater> inflater, FileRegion stream, int64_t bytes, uint32_t checksum);

} // namespace ws
