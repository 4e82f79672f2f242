#pragma once

#include "base/error.h"

namespace ws {

/// Why a model's config or tensors rule a job out. The message follows "since"; the catcher names the file and the job.
class Refusal : public Error {
public:
    using Error::Error;
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> reason, Args&&... args) {
    fail<Refusal>(reason, std::forward<Args>(args)...);
}

} // namespace ws
