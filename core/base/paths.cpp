#include "base/paths.h"

namespace ws {

bool isFile(const fs::path& path) {
    std::error_code unreadable;
    return fs::is_regular_file(path, unreadable);
}

bool isFolder(const fs::path& path) {
    std::error_code unreadable;
    return fs::is_directory(path, unreadable);
}

fs::path realPath(const fs::path& path) {
    std::error_code unreadable;
    const fs::path real = fs::canonical(path, unreadable);
    return unreadable ? path : real;
}

} // namespace ws
