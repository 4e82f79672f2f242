#include "base/cache.h"

namespace ws {
namespace {

// The list node, the map node and the shared pointer's control block.
constexpr size_t bookkeepingBytes = 192;

} // namespace

size_t Cache::usedBytes() const {
    const std::lock_guard lock(mutex_);
    return used_;
}

std::shared_ptr<const void> Cache::findEntry(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = positions_.find(key);
    if (found == positions_.end()) {
        return nullptr;
    }
    newestFirst_.splice(newestFirst_.begin(), newestFirst_, found->second);
    return found->second->value;
}

void Cache::storeEntry(Entry entry) {
    entry.bytes += bookkeepingBytes;
    const std::lock_guard lock(mutex_);
    if (entry.bytes > budget_ || positions_.contains(entry.key)) {
        return;
    }
    used_ += entry.bytes;
    newestFirst_.push_front(std::move(entry));
    positions_.emplace(newestFirst_.front().key, newestFirst_.begin());
    while (used_ > budget_) {
        used_ -= newestFirst_.back().bytes;
        positions_.erase(newestFirst_.back().key);
        newestFirst_.pop_back();
    }
}

} // namespace ws
