#include "base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

namespace ws {

std::optional<FolderLock> FolderLock::tryToTake(const fs::path& folder) {
    Descriptor descriptor(::open(folder.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW));
    // Where the file system has no locks, every folder counts as free.
    if (!descriptor || (::flock(descriptor.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) {
        return std::nullopt;
    }
    return FolderLock(std::move(descriptor));
}

} // namespace ws
