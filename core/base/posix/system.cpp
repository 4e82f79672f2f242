#include "base/system.h"

#include "base/error.h"
#include "base/text.h"

#include <fnmatch.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

namespace ws {

std::optional<std::string> variableIfSet(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::string environmentVariable(const char* name) {
    return variableIfSet(name).value_or("");
}

fs::path programFolder() {
    return fs::read_symlink("/proc/self/exe").parent_path();
}

fs::path moduleFolder() {
    return programFolder().parent_path() / "lib" / "weightscope";
}

fs::path sampleModelFolder() {
    return programFolder().parent_path() / "share" / "weightscope" / "toy-llama";
}

fs::path stateFolder() {
    const fs::path chosen = environmentVariable("XDG_STATE_HOME");
    return (chosen.is_absolute() ? chosen : fs::path(environmentVariable("HOME")) / ".local" / "state") / "weightscope";
}

bool matchesGlob(const std::string& glob, const std::string& text) {
    return glob == text || ::fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

bool errorsGoToTerminal() {
    return ::isatty(STDERR_FILENO) == 1 && environmentVariable("TERM") != "dumb";
}

int affinityCores() {
    cpu_set_t allowed;
    if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        return CPU_COUNT(&allowed);
    }
    return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

int64_t physicalMemoryBytes() {
    return ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
}

int64_t peakProcessBytes() {
    // getrusage would count the process that this one replaced.
    const std::string status = readSystemFile("/proc/self/status");
    constexpr std::string_view label = "VmHWM:";
    const size_t at = status.find(label);
    return at == std::string::npos ? 0 : std::strtoll(status.c_str() + at + label.size(), nullptr, 10) * 1024;
}

std::string readSystemFile(const fs::path& path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

void prepareProcess() {
    rlimit files{};
    if (::getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        ::setrlimit(RLIMIT_NOFILE, &files);
    }
    std::signal(SIGXFSZ, SIG_IGN);
    // LibTorch's threads would spin for milliseconds after each step, and so starve each other on a busy machine.
    if (environmentVariable("OMP_WAIT_POLICY").empty()) {
        ::setenv("GOMP_SPINCOUNT", "3000", 0);
    }
    // Huge pages for its large arrays, whose faults would be a tenth of a calibration.
    ::setenv("THP_MEM_ALLOC_ENABLE", "1", 0);
}

void yieldToOtherThreads() {
    // On Linux the nice value belongs to the thread. If this fails, the window only responds more slowly.
    const auto thread = static_cast<id_t>(::gettid());
    ::setpriority(PRIO_PROCESS, thread, ::getpriority(PRIO_PROCESS, thread) + 8);
}

void onInterrupt(void (*handler)(int)) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    ::sigaction(SIGINT, &action, nullptr);
    ::sigaction(SIGTERM, &action, nullptr);
}

void executeProgram(const fs::path& program, const std::vector<std::string>& arguments) {
    std::vector<char*> pointers{const_cast<char*>(program.c_str())};
    for (const std::string& argument : arguments) {
        pointers.push_back(const_cast<char*>(argument.c_str()));
    }
    pointers.push_back(nullptr);
    ::execv(program.c_str(), pointers.data());
    failAt(program, "it cannot be started ({}); build it, or use the commands in `weightscope --help`.",
           lastSystemError());
}

} // namespace ws
