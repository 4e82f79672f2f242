// A LibTorch that says it is release 2.1, and has nothing else.

#include <cstdint>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] uint64_t aoti_torch_abi_version() {
    return uint64_t{2} << 56 | uint64_t{1} << 48;
}
