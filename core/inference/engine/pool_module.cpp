// malloc maps each large block anew, and faulting its pages in costs more than most operators do.

#include "inference/engine/common_module.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <list>
#include <mutex>
#include <unordered_map>

namespace ws {
namespace {

/// Keeps freed blocks for arrays of their size. Idle and busy blocks together never pass the most that were busy at
/// once, by more than a little.
class PoolingAllocator final : public c10::Allocator {
public:
    static PoolingAllocator& instance() {
        // Arrays may outlive static destructors.
        static auto* allocator = new PoolingAllocator;
        return *allocator;
    }

    c10::DataPtr allocate(size_t bytes) override {
        void* data = bytes < leastPooled ? c10::alloc_cpu(bytes) : take(bytes);
        return {data, data, giveBack, at::kCPU};
    }

    c10::DeleterFnPtr raw_deleter() const override { return giveBack; }

    void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

    void empty() {
        const std::scoped_lock lock(mutex_);
        mostBusyBytes_ = busyBytes_;
        freeIdleBeyond(0);
    }

private:
    struct Block {
        void* data;
        size_t bytes;
    };

    static constexpr size_t leastPooled = size_t{1} << 17;
    static constexpr size_t spareBytes = size_t{1} << 25;

    void* take(size_t bytes) {
        const std::scoped_lock lock(mutex_);
        const auto fit = std::ranges::find_if(
            idle_, [&](const Block& block) { return block.bytes >= bytes && block.bytes - bytes <= bytes / 8; });
        Block block{nullptr, bytes};
        if (fit != idle_.end()) {
            block = *fit;
            idleBytes_ -= block.bytes;
            idle_.erase(fit);
        } else {
            freeIdleBeyond(std::max(mostBusyBytes_, busyBytes_ + bytes) - busyBytes_ - bytes + spareBytes);
            block.data = c10::alloc_cpu(bytes);
        }
        busyBytes_ += block.bytes;
        mostBusyBytes_ = std::max(mostBusyBytes_, busyBytes_);
        busy_.emplace(block.data, block.bytes);
        return block.data;
    }

    static void giveBack(void* data) {
        PoolingAllocator& pool = instance();
        const std::scoped_lock lock(pool.mutex_);
        const auto found = pool.busy_.extract(data);
        if (found.empty()) {
            c10::free_cpu(data);
            return;
        }
        pool.busyBytes_ -= found.mapped();
        pool.idleBytes_ += found.mapped();
        pool.idle_.push_front({data, found.mapped()});
    }

    void freeIdleBeyond(size_t bytes) {
        for (; idleBytes_ > bytes; idle_.pop_back()) {
            idleBytes_ -= idle_.back().bytes;
            c10::free_cpu(idle_.back().data);
        }
    }

    std::mutex mutex_;
    std::list<Block> idle_; ///< The last freed first, since it may still be in the processor's cache
    std::unordered_map<void*, size_t> busy_;
    size_t idleBytes_ = 0;
    size_t busyBytes_ = 0;
    size_t mostBusyBytes_ = 0;
};

} // namespace

void poolHostMemory() {
    static std::once_flag installed;
    std::call_once(installed, [] { c10::SetCPUAllocator(&PoolingAllocator::instance(), 1); });
}

void emptyHostPool() {
    PoolingAllocator::instance().empty();
}

} // namespace ws
