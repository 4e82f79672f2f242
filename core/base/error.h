#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>
#include <string>

namespace ws {

/// Bad input or failed work. The message is one sentence: the file, the cause and what to do.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// A request that is wrong whatever the model holds.
class UsageError : public Error {
public:
    using Error::Error;
};

/// The one failure that a confirmation, or --force, overrides.
class OutputExists : public Error {
public:
    explicit OutputExists(const std::filesystem::path& path)
        : Error(path.string() + ": it already exists; choose another name, or pass --force to replace it.") {}
};

/// The only failure that opening the model again resolves.
class FileChanged : public Error {
public:
    explicit FileChanged(const std::filesystem::path& path)
        : Error(path.string() + ": the file changed while it was open; open it again.") {}
};

class Cancelled : public std::runtime_error {
public:
    Cancelled() : std::runtime_error("Cancelled.") {}
};

/// The message to show to the user for any exception.
inline std::string describe(const std::exception& error) {
    const bool outOfMemory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    return outOfMemory ? "There is not enough memory; close other programs and try again." : error.what();
}

template <typename Kind = Error, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
    throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

/// Fails with "<path>: <message>".
template <typename... Args>
[[noreturn]] void failAt(const std::filesystem::path& path, fmt::format_string<Args...> message, Args&&... args) {
    throw Error(path.string() + ": " + fmt::format(message, std::forward<Args>(args)...));
}

/// For a file whose structure contradicts itself, where the advice is always the same.
template <typename... Args>
[[noreturn]] void failDamaged(const std::filesystem::path& path, fmt::format_string<Args...> cause, Args&&... args) {
    failAt(path, "the file is damaged ({}); download or save it again.",
           fmt::format(cause, std::forward<Args>(args)...));
}

} // namespace ws
