#include "base/heap.h"

#include <malloc.h>

namespace ws {

void keepLargeBlocksOffHeap() {
    ::mallopt(M_MMAP_THRESHOLD, 1 << 19); // NOLINT(concurrency-mt-unsafe): glibc takes its own lock.
}

} // namespace ws
