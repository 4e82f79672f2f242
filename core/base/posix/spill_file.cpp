#include "base/spill_file.h"

#include "base/error.h"
#include "base/system.h"

#include <fcntl.h>
#include <unistd.h>

namespace ws {

SpillFile::SpillFile(fs::path source) : source_(std::move(source)), folder_(environmentVariable("TMPDIR")) {
    if (folder_.empty()) {
        folder_ = ::access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    }
    std::string name = folder_ / "weightscope-XXXXXX";
    descriptor_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    if (!descriptor_) {
        failSpilling();
    }
    ::unlink(name.c_str());
}

int64_t SpillFile::reserve(int64_t bytes) {
    std::error_code unknown;
    const fs::space_info space = fs::space(folder_, unknown);
    if (!unknown && space.capacity > 0 && space.available < static_cast<uintmax_t>(bytes)) {
        errno = ENOSPC;
        failSpilling();
    }
    return end_.fetch_add(bytes);
}

void SpillFile::write(int64_t offset, const void* data, int64_t bytes) const {
    if (!descriptor_.write(offset, data, bytes)) {
        failSpilling();
    }
}

void SpillFile::read(int64_t offset, int64_t bytes, void* out) const {
    if (descriptor_.read(offset, bytes, out) != bytes) {
        failSpilling();
    }
}

void SpillFile::failSpilling() const {
    failAt(source_, "it is compressed, and unpacking it in {} failed ({}); set TMPDIR to a folder with room.",
           folder_.string(), lastSystemError());
}

} // namespace ws
