#include "base/system.h"

#include <dlfcn.h>
#include <link.h>

namespace ws {
namespace {

fs::path pathOf(void* handle) {
    link_map* map = nullptr;
    return handle != nullptr && ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

} // namespace

SharedLibrary::SharedLibrary(const std::string& nameOrPath)
    : handle_(::dlopen(nameOrPath.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) {
        failure_ = ::dlerror();
    }
}

fs::path SharedLibrary::path() const {
    return pathOf(handle_);
}

void* SharedLibrary::symbol(const char* name) const {
    return handle_ != nullptr ? ::dlsym(handle_, name) : nullptr;
}

fs::path loadedLibraryPath(const char* soname) {
    return pathOf(::dlopen(soname, RTLD_LAZY | RTLD_NOLOAD));
}

} // namespace ws
