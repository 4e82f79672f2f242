#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// Null if it is missing.
inline const SideFile* sideFile(const Container& container, std::string_view name) {
    const auto found = container.sideFiles.find(std::string(name));
    return found != container.sideFiles.end() ? &found->second : nullptr;
}

inline std::string contentsOf(const SideFile& file) {
    return file.text ? *file.text : readTextFile(file.source);
}

/// Differs with its contents, without reading them.
inline Key identityOf(const SideFile& file) {
    return file.text ? makeKey("text", *file.text) : InputFile(file.source).identity();
}

} // namespace ws
