#pragma once

#include "base/file.h"

#include <optional>

namespace ws {

/// A library loaded at run time. It is never unloaded: its threads and statics may outlive any use.
class SharedLibrary {
public:
    explicit SharedLibrary(const std::string& nameOrPath);

    explicit operator bool() const { return handle_ != nullptr; }
    /// The dynamic loader's error message.
    const std::string& failure() const { return failure_; }
    fs::path path() const;

    /// Null if absent.
    template <typename Function>
    Function* function(const char* name) const {
        return reinterpret_cast<Function*>(symbol(name));
    }

private:
    void* symbol(const char* name) const;

    void* handle_;
    std::string failure_;
};

/// Where a library that this process has already loaded came from, or empty. It loads nothing.
fs::path loadedLibraryPath(const char* soname);

/// Empty if unset.
std::string environmentVariable(const char* name);
/// For variables whose empty value means something, as CUDA_VISIBLE_DEVICES's does.
std::optional<std::string> variableIfSet(const char* name);

fs::path programFolder();
/// Modules and the sample model are found relative to the program, so that a moved tree works.
fs::path moduleFolder();
fs::path sampleModelFolder();
/// The folder for files that are kept between runs, and are neither settings nor a cache. It may not exist yet.
fs::path stateFolder();

/// Whether standard error is a terminal that can redraw a line.
bool errorsGoToTerminal();

/// The cores that this process may be scheduled on.
int affinityCores();
int64_t physicalMemoryBytes();
/// The most memory that this process has held at once.
int64_t peakProcessBytes();

/// The text of a /proc or /sys file, which reports no size. Empty if unreadable.
std::string readSystemFile(const fs::path& path);

/// Raises the limit on open files, for models of many shards, and turns a file size limit into a write error.
void prepareProcess();

/// Lowers the priority of this thread and of those that it starts, so that the window's own never waits for a core.
void yieldToOtherThreads();

/// Calls `handler` on the first Ctrl+C or termination request; a second one ends the process.
void onInterrupt(void (*handler)(int));

/// Replaces this process. Returns only by throwing.
[[noreturn]] void executeProgram(const fs::path& program, const std::vector<std::string>& arguments);

} // namespace ws
