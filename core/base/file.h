#pragma once

#include "base/byte_source.h"

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>

namespace ws {

namespace fs = std::filesystem;

/// Owns a file descriptor.
class Descriptor {
public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept;
    Descriptor& operator=(Descriptor&& other) noexcept;
    ~Descriptor();

    int number() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

    /// Returns how many bytes there were, or -1 with `errno` set.
    int64_t read(int64_t offset, int64_t bytes, void* out) const;
    bool write(int64_t offset, const void* data, int64_t bytes) const;

private:
    int number_;
};

/// A file on disk or on the Hub, read by position from any thread.
class InputFile {
public:
    explicit InputFile(fs::path path);

    const fs::path& path() const { return path_; }
    int64_t size() const { return source_->size(); }
    /// Differs between files, and between versions of one file.
    const Key& identity() const { return source_->identity(); }
    int64_t bytesRead() const { return bytesRead_; }

    /// Fails if the file was changed since it was opened, rather than mix two versions.
    void read(int64_t offset, int64_t bytes, void* out) const;
    std::string readString(int64_t offset, int64_t bytes) const;

    /// Also fails if its path now leads to another file, or to none.
    void requireUnchanged() const { source_->requireUnchanged(); }

    /// The error for a file that should have at least `bytes`, with how many are missing.
    std::string truncation(int64_t bytes) const;
    void requireSize(int64_t bytes) const;

private:
    fs::path path_;
    std::unique_ptr<const ByteSource> source_;
    mutable std::atomic<int64_t> bytesRead_ = 0;
};

using InputFilePtr = std::shared_ptr<const InputFile>;

/// A range of a file's bytes that holds another file, such as a member of an archive.
struct FileRegion {
    InputFilePtr file;
    int64_t start = 0;
    int64_t bytes = 0;
};

/// A whole small file, such as a config or a recipe.
std::string readTextFile(const fs::path& path);

/// A file written by position, from any thread.
class OutputFile {
public:
    /// Errors name `shownPath`, since people know the destination and not the temporary file.
    OutputFile(const fs::path& path, fs::path shownPath);

    void write(int64_t offset, const void* data, int64_t bytes) const;
    void write(int64_t offset, std::string_view text) const;
    void sync() const;

private:
    [[noreturn]] void failWriting() const;

    fs::path shownPath_;
    Descriptor descriptor_;
};

/// The cause of the last failed system call, in lower case.
std::string lastSystemError();

} // namespace ws
