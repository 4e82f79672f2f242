#include "base/paths.h"

#include "base/hub/repository.h"

namespace ws {
namespace {

fs::file_type fileTypeOf(const fs::path& path) {
    std::error_code unreadable;
    return isHubAddress(path) ? hubFileType(path) : fs::status(path, unreadable).type();
}

} // namespace

bool isFile(const fs::path& path) {
    return fileTypeOf(path) == fs::file_type::regular;
}

bool isFolder(const fs::path& path) {
    return fileTypeOf(path) == fs::file_type::directory;
}

bool isTaken(const fs::path& path) {
    std::error_code unreadable;
    return isHubAddress(path) ? !isMissing(path) : fs::exists(fs::symlink_status(path, unreadable));
}

bool isMissing(const fs::path& path) {
    return fileTypeOf(path) == fs::file_type::not_found;
}

std::vector<std::string> listFolder(const fs::path& folder, std::error_code& error) {
    if (isHubAddress(folder)) {
        return hubFolderNames(folder);
    }
    std::vector<std::string> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
        names.push_back(entry.path().filename().string());
    }
    return names;
}

fs::path realPath(const fs::path& path) {
    std::error_code unreadable;
    const fs::path real = fs::canonical(path, unreadable);
    return unreadable ? path : real;
}

fs::path wholePath(const fs::path& path) {
    return isHubAddress(path) ? path : fs::absolute(path);
}

} // namespace ws
