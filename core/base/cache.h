#pragma once

#include "base/key.h"

#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace ws {

/// Results of scans, dropped least recently used first once they pass a byte budget. Thread-safe.
class Cache {
public:
    static constexpr size_t defaultBudget = size_t{96} << 20;

    explicit Cache(size_t budget = defaultBudget) : budget_(budget) {}

    /// A key always names one type of result. Results that own memory report it through `heapBytes()`.
    template <typename Result>
    std::shared_ptr<const Result> find(const Key& key) {
        return std::static_pointer_cast<const Result>(findEntry(key));
    }

    template <typename Result>
    std::shared_ptr<const Result> store(const Key& key, Result result) {
        size_t bytes = sizeof(Result);
        if constexpr (requires { result.heapBytes(); }) {
            bytes += result.heapBytes();
        }
        auto shared = std::make_shared<const Result>(std::move(result));
        storeEntry({key, shared, bytes});
        return shared;
    }

    /// No lock is held while computing, so interactive work never waits for a background scan.
    template <typename Compute, typename Result = std::invoke_result_t<Compute>>
    std::shared_ptr<const Result> get(const Key& key, const Compute& compute) {
        auto found = find<Result>(key);
        return found ? found : store(key, compute());
    }

    size_t usedBytes() const;

private:
    struct Entry {
        Key key;
        std::shared_ptr<const void> value;
        size_t bytes;
    };

    std::shared_ptr<const void> findEntry(const Key& key);
    void storeEntry(Entry entry);

    size_t budget_;
    size_t used_ = 0;
    mutable std::mutex mutex_;
    std::list<Entry> newestFirst_;
    std::map<Key, std::list<Entry>::iterator> positions_;
};

} // namespace ws
