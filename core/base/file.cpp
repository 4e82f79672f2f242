#include "base/file.h"

#include "base/error.h"
#include "base/hub/repository.h"
#include "base/limits.h"

namespace ws {

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), source_(isHubAddress(path_) ? openHubFile(path_) : openLocalFile(path_)) {}

void InputFile::read(int64_t offset, int64_t bytes, void* out) const {
    if (offset < 0 || (bytes > 0 && bytes > size() - offset)) {
        failDamaged(path_, "it refers to bytes past its end");
    }
    source_->read(offset, bytes, out);
    bytesRead_.fetch_add(bytes, std::memory_order_relaxed);
}

std::string InputFile::readString(int64_t offset, int64_t bytes) const {
    std::string text(static_cast<size_t>(bytes), '\0');
    read(offset, bytes, text.data());
    return text;
}

std::string InputFile::truncation(int64_t bytes) const {
    return fmt::format("{}: the file is truncated, with at least {} of {} bytes missing; download or copy it again.",
                       path_.string(), bytes - size(), bytes);
}

void InputFile::requireSize(int64_t bytes) const {
    if (bytes > size()) {
        throw Error(truncation(bytes));
    }
}

std::string readTextFile(const fs::path& path) {
    const InputFile file(path);
    if (file.size() > limits::jsonBytes) {
        failAt(path, "at {} bytes it passes the limit of {} for a text file; check that it is the right file.",
               file.size(), limits::jsonBytes);
    }
    return file.readString(0, file.size());
}

} // namespace ws
