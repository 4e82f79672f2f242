#pragma once

#include "base/file.h"

namespace ws {

/// A nameless temporary file, for data that must be unpacked before it can be read by position. It is made in
/// $TMPDIR, or else in /var/tmp, which unlike /tmp is on disk. Safe from any thread.
class SpillFile {
public:
    /// Errors name `source`.
    explicit SpillFile(fs::path source);

    /// Sets room aside, and returns its offset.
    int64_t reserve(int64_t bytes);
    void write(int64_t offset, const void* data, int64_t bytes) const;
    void read(int64_t offset, int64_t bytes, void* out) const;

private:
    [[noreturn]] void failSpilling() const;

    fs::path source_;
    fs::path folder_;
    Descriptor descriptor_;
    std::atomic<int64_t> end_ = 0;
};

} // namespace ws
