#pragma once

#include <span>
#include <string_view>

namespace ws {

struct DescriptionFile {
    std::string_view name; ///< Such as "families/llama"
    std::string_view text;
};

/// The files of families/ and blocks/, which the build compiles in.
std::span<const DescriptionFile> descriptionFiles();

} // namespace ws
