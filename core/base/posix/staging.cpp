#include "base/staging.h"

#include "base/error.h"
#include "base/hub/repository.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>

namespace ws {
namespace {

constexpr size_t suffixDigits = 8;

fs::path folderOf(const fs::path& path) {
    return path.has_parent_path() ? path.parent_path() : ".";
}

std::string stagingPrefix(const fs::path& destination) {
    constexpr size_t longestStem = 200; // Names end at 255 bytes.
    return "." + destination.filename().string().substr(0, longestStem) + ".weightscope-";
}

Descriptor openExisting(const fs::path& path) {
    return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
}

void clearLeftovers(const fs::path& destination) {
    const std::string prefix = stagingPrefix(destination);
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folderOf(destination), ignored)) {
        const std::string name = entry.path().filename().string();
        if (name.starts_with(prefix) && name.size() == prefix.size() + suffixDigits) {
            const Descriptor leftover = openExisting(entry.path());
            if (leftover && ::flock(leftover.number(), LOCK_EX | LOCK_NB) == 0) {
                fs::remove_all(entry.path(), ignored);
            }
        }
    }
}

// Some file systems cannot sync a folder, and say so with EINVAL.
bool syncPath(const fs::path& path) {
    const Descriptor descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    return descriptor && (::fsync(descriptor.number()) == 0 || errno == EINVAL);
}

bool syncFolders(const fs::path& root) {
    for (const auto& entry : fs::recursive_directory_iterator(root)) {
        if (entry.is_directory() && !entry.is_symlink() && !syncPath(entry.path())) {
            return false;
        }
    }
    return syncPath(root);
}

int renameWith(const fs::path& from, const fs::path& to, unsigned flags) {
    return ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags);
}

int renameToFreeName(const fs::path& from, const fs::path& to) {
    const int result = renameWith(from, to, RENAME_NOREPLACE);
    const int cause = errno;
    if (result != 0 && isTaken(to)) {
        throw OutputExists(to);
    }
    errno = cause;
    const bool flagUnsupported = result != 0 && cause == EINVAL;
    return flagUnsupported ? renameWith(from, to, 0) : result;
}

} // namespace

Staging::Staging(fs::path destination, Kind kind) : destination_(std::move(destination)), kind_(kind) {
    if (isHubAddress(destination_)) {
        failAt(destination_, "Weightscope only reads from the Hub; write to a place on disk.");
    }
    std::error_code ignored; // Creating the staging entry reports the same cause.
    fs::create_directories(folderOf(destination_), ignored);
    clearLeftovers(destination_);
    path_ = folderOf(destination_) /
            fmt::format("{}{:0{}x}", stagingPrefix(destination_), std::random_device()(), suffixDigits);
    if (kind_ == Kind::File) {
        lock_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    } else if (::mkdir(path_.c_str(), 0777) == 0) {
        lock_ = openExisting(path_);
    }
    if (!lock_) {
        failAt(destination_, "nothing can be written there ({}); choose another place.", lastSystemError());
    }
    ::flock(lock_.number(), LOCK_EX);
}

Staging::~Staging() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

void Staging::commit(bool replace) {
    const bool replacing = replace && (kind_ == Kind::File || isTaken(destination_));
    struct stat old{};
    if (replacing && ::stat(destination_.c_str(), &old) == 0) {
        ::fchmod(lock_.number(), old.st_mode & ALLPERMS); // A private model stays private.
    }
    if (kind_ == Kind::File ? ::fsync(lock_.number()) != 0 : !syncFolders(path_)) {
        failAt(destination_, "writing failed ({}), so nothing was replaced; check the disk.", lastSystemError());
    }
    const bool swapping = replacing && kind_ == Kind::Folder;
    Descriptor oldFolder;
    if (swapping) {
        // It is about to get the staging name, and must not be mistaken for the leftover of a killed run.
        oldFolder = openExisting(destination_);
        ::flock(oldFolder.number(), LOCK_EX | LOCK_NB);
    }
    const int result = replacing ? renameWith(path_, destination_, swapping ? RENAME_EXCHANGE : 0)
                                 : renameToFreeName(path_, destination_);
    if (result != 0 && swapping && errno == EINVAL) {
        failAt(destination_, "this file system cannot swap two folders safely; export to a new folder instead.");
    }
    if (result != 0) {
        failAt(destination_, "it cannot be put in place ({}); choose another place.", lastSystemError());
    }
    lock_ = std::move(oldFolder);
    isCommitted_ = true;
    if (!syncPath(folderOf(destination_)) && errno != EACCES) {
        failAt(destination_, "it was written, but syncing failed ({}); check the disk.", lastSystemError());
    }
}

fs::path Staging::keep() {
    const fs::path hidden = std::exchange(path_, {});
    const fs::path visible = folderOf(hidden) / hidden.filename().string().substr(1);
    return renameWith(hidden, visible, 0) == 0 ? visible : hidden;
}

void writeTextFile(const fs::path& path, std::string_view text, bool replace) {
    requireWritableFile(path, replace);
    Staging staging(path, Staging::Kind::File);
    OutputFile(staging.path(), path).write(0, text);
    staging.commit(replace);
}

void syncFile(const fs::path& path) {
    if (!syncPath(path)) {
        failAt(path, "writing failed ({}), so nothing was replaced; check the disk.", lastSystemError());
    }
}

void requireWritableFile(const fs::path& path, bool replace) {
    std::error_code ignored;
    if (!path.has_filename() || (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))) {
        failAt(path, "it is not a regular file; choose another name.");
    }
    if (isTaken(path) && !replace) {
        throw OutputExists(path);
    }
}

} // namespace ws
