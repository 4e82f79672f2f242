// Preloaded into the program, it makes the Nth call of one kind go wrong. FAULT is such as "write 17 fail", and the
// file FAULT_MARK is made when that call comes. What happens is one of:
//   fail   the call returns EIO          kill   the process is killed
//   full   it returns ENOSPC             stop   it stops until it is continued
//   short  it and all later ones move half of their bytes

#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>

// The system's headers would declare the functions below with other names for their parameters.
extern "C" int raise(int signal) noexcept;

namespace {

constexpr int killSignal = 9;
constexpr int stopSignal = 19;

struct Fault {
    std::string kind;
    long number = 0;
    std::string effect;
    std::atomic<long> calls = 0;

    Fault() {
        const char* text = std::getenv("FAULT");
        std::istringstream(text != nullptr ? text : "") >> kind >> number >> effect;
    }
} fault;

bool fails(std::string_view kind) {
    if (kind != fault.kind || ++fault.calls != fault.number) {
        return false;
    }
    const char* path = std::getenv("FAULT_MARK");
    const std::ofstream mark(path != nullptr ? path : "");
    if (fault.effect == "kill" || fault.effect == "stop") {
        raise(fault.effect == "kill" ? killSignal : stopSignal);
    }
    errno = fault.effect == "full" ? ENOSPC : EIO;
    return fault.effect == "fail" || fault.effect == "full";
}

size_t movedOf(std::string_view kind, size_t bytes) {
    return kind == fault.kind && fault.effect == "short" && fault.calls >= fault.number ? (bytes + 1) / 2 : bytes;
}

template <typename Function>
Function* real(Function* /*ours*/, const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

} // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ssize_t pread(int file, void* out, size_t bytes, off_t offset) {
    return fails("read") ? -1 : real(pread, "pread")(file, out, movedOf("read", bytes), offset);
}

ssize_t pwrite(int file, const void* data, size_t bytes, off_t offset) {
    return fails("write") ? -1 : real(pwrite, "pwrite")(file, data, movedOf("write", bytes), offset);
}

int fsync(int file) {
    return fails("sync") ? -1 : real(fsync, "fsync")(file);
}

int renameat2(int fromFolder, const char* from, int toFolder, const char* to, unsigned flags) noexcept {
    return fails("rename") ? -1 : real(renameat2, "renameat2")(fromFolder, from, toFolder, to, flags);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
