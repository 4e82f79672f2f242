#include "base/process.h"

#include <dlfcn.h>
#include <link.h>

namespace ws {

std::optional<std::string> variableIfSet(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::filesystem::path loadedLibraryPath(const char* soname) {
    void* handle = ::dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    link_map* map = nullptr;
    return handle != nullptr && ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

} // namespace ws
