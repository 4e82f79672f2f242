#include "base/scratch.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <new>
#include <vector>

namespace ws {
namespace {

struct Slot {
    hwy::AlignedFreeUniquePtr<std::byte[]> memory;
    int64_t bytes = 0;
};

// These objects are destroyed in reverse order, so the nth that exists always uses the nth slot.
thread_local std::vector<Slot> slots;
thread_local size_t depth = 0;

} // namespace

Scratch::Scratch(int64_t bytes) {
    slots.resize(std::max(slots.size(), depth + 1));
    Slot& slot = slots[depth];
    if (slot.bytes <= bytes) {
        auto memory = hwy::AllocateAligned<std::byte>(static_cast<size_t>(bytes) + 1);
        if (!memory) {
            throw std::bad_alloc();
        }
        slot = {std::move(memory), bytes + 1};
    }
    data_ = slot.memory.get();
    ++depth;
}

Scratch::~Scratch() {
    --depth;
}

} // namespace ws
