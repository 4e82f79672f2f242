#pragma once

// Errors for files that may well be intact. `failDamaged` is only for a file that contradicts itself.

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace ws {

/// For a file that is either damaged or of a layout that is not known. The cause follows "since".
template <typename... Args>
[[noreturn]] void failNotUnderstood(const std::filesystem::path& path, fmt::format_string<Args...> cause,
                                    Args&&... args) {
    failAt(path,
           "Weightscope cannot read it, since {}; if the library that wrote it still loads it, save the weights as "
           "safetensors, and otherwise download it again.",
           fmt::format(cause, std::forward<Args>(args)...));
}

/// For a tokenizer that its own library may accept. The cause follows "since".
template <typename... Args>
[[noreturn]] void failUnusableTokenizer(const std::filesystem::path& path, fmt::format_string<Args...> cause,
                                        Args&&... args) {
    failAt(path, "Weightscope cannot use its tokenizer, since {}; use the model's own tokenizer.json.",
           fmt::format(cause, std::forward<Args>(args)...));
}

[[noreturn]] inline void failPastRankLimit(const std::filesystem::path& path, std::string_view tensor, size_t rank) {
    failAt(path, "tensor '{}' has {} dimensions, which passes the limit of {}; reshape it and save it again.", tensor,
           rank, limits::rank);
}

} // namespace ws
