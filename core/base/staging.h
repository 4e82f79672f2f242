#pragma once

#include "base/paths.h"

namespace ws {

/// A hidden file or folder beside a destination, which takes the destination's name in one step or
/// disappears. It is locked while in use, so that the leftovers of a killed run can be recognised and removed.
class Staging {
public:
    enum class Kind : uint8_t { File, Folder };

    Staging(fs::path destination, Kind kind);
    ~Staging();
    Staging(const Staging&) = delete;
    Staging& operator=(const Staging&) = delete;

    const fs::path& path() const { return path_; }

    /// Syncs and renames. Without `replace`, a destination that exists by now is an error. A replaced
    /// folder is found at `path()` afterwards, until this object is destroyed.
    void commit(bool replace);
    /// Whether the rename happened, even if syncing it then failed.
    bool isCommitted() const { return isCommitted_; }

    /// Leaves whatever is at `path()` on disk, under a visible name that it returns.
    fs::path keep();

private:
    fs::path destination_;
    Kind kind_;
    fs::path path_;
    Descriptor lock_;
    bool isCommitted_ = false;
};

/// Writes a small file whole or not at all.
void writeTextFile(const fs::path& path, std::string_view text, bool replace);

void syncFile(const fs::path& path);

/// Fails unless `path` is free, or is a file and `replace` is set.
void requireWritableFile(const fs::path& path, bool replace);

} // namespace ws
