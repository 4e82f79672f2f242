#include "base/file.h"

#include "base/error.h"
#include "base/read_failure.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace ws {
namespace {

/// Leaves out the time of the last status change, which a new link or permission moves.
Key versionOf(const struct stat& status) {
    return {static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 +
                static_cast<uint64_t>(status.st_mtim.tv_nsec),
            static_cast<uint64_t>(status.st_size) ^ status.st_ino << 32 ^ status.st_ino >> 32};
}

/// It is not mapped: a mapped file that shrinks kills the process.
class LocalFile final : public ByteSource {
public:
    LocalFile(fs::path path, Descriptor descriptor, const struct stat& status)
        : ByteSource(status.st_size, makeKey("file", status.st_dev, status.st_ino, versionOf(status),
                                             status.st_ctim.tv_sec, status.st_ctim.tv_nsec)),
          path_(std::move(path)), descriptor_(std::move(descriptor)), version_(versionOf(status)) {}

    void read(int64_t offset, int64_t bytes, void* out) const override {
        const int64_t done = descriptor_.read(offset, bytes, out);
        if (done < 0) {
            throw ReadFailure(path_, lastSystemError());
        }
        struct stat status{};
        if (::fstat(descriptor_.number(), &status) != 0 || versionOf(status) != version_) {
            throw FileChanged(path_);
        }
        if (done < bytes) {
            failDamaged(path_, "it refers to bytes past its end");
        }
    }

    void requireUnchanged() const override {
        struct stat status{};
        if (::stat(path_.c_str(), &status) != 0 || versionOf(status) != version_) {
            throw FileChanged(path_);
        }
    }

private:
    fs::path path_;
    Descriptor descriptor_;
    Key version_;
};

} // namespace

std::string lastSystemError() {
    std::string cause = std::generic_category().message(errno);
    cause.front() = static_cast<char>(std::tolower(static_cast<unsigned char>(cause.front())));
    return cause;
}

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
}

Descriptor::~Descriptor() {
    if (number_ >= 0) {
        ::close(number_);
    }
}

int64_t Descriptor::read(int64_t offset, int64_t bytes, void* out) const {
    int64_t done = 0;
    while (done < bytes) {
        const ssize_t got =
            ::pread(number_, static_cast<char*>(out) + done, static_cast<size_t>(bytes - done), offset + done);
        if (got == 0) {
            break;
        }
        if (got < 0 && errno != EINTR) {
            return -1;
        }
        done += std::max<ssize_t>(got, 0);
    }
    return done;
}

bool Descriptor::write(int64_t offset, const void* data, int64_t bytes) const {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t put =
            ::pwrite(number_, static_cast<const char*>(data) + done, static_cast<size_t>(bytes - done), offset + done);
        if (put < 0 && errno != EINTR) {
            return false;
        }
        done += std::max<ssize_t>(put, 0);
    }
    return true;
}

std::unique_ptr<const ByteSource> openLocalFile(const fs::path& path) {
    // O_NONBLOCK keeps a named pipe from hanging the open; it means nothing to a regular file.
    Descriptor descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status{};
    if (!descriptor || ::fstat(descriptor.number(), &status) != 0) {
        const char* advice = errno == EACCES ? "give your user permission to read it" : "check the path";
        failAt(path, "it cannot be opened ({}); {}.", lastSystemError(), advice);
    }
    if (!S_ISREG(status.st_mode)) {
        failAt(path, "it is not a regular file; name a file on disk.");
    }
    return std::make_unique<LocalFile>(path, std::move(descriptor), status);
}

OutputFile::OutputFile(const fs::path& path, fs::path shownPath)
    : shownPath_(std::move(shownPath)), descriptor_(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
    if (!descriptor_) {
        failWriting();
    }
}

void OutputFile::write(int64_t offset, const void* data, int64_t bytes) const {
    if (!descriptor_.write(offset, data, bytes)) {
        failWriting();
    }
}

void OutputFile::write(int64_t offset, std::string_view text) const {
    write(offset, text.data(), std::ssize(text));
}

void OutputFile::sync() const {
    if (::fsync(descriptor_.number()) != 0) {
        failWriting();
    }
}

void OutputFile::failWriting() const {
    failAt(shownPath_, "writing failed ({}), so nothing was replaced; free some space or choose another place.",
           lastSystemError());
}

} // namespace ws
