#pragma once

// Costly results, kept between runs under their keys. docs/installing.md says where, and how much.

#include "tensor/tensor.h"

namespace ws {

/// An evaluation's states are large and cheap, so they go before any calibration does.
enum class CacheEntry : uint8_t { States, Calibration };

/// A vector of bytes, which stays readable even if its file is removed. Null if there is none, or it is damaged.
TensorPtr findOnDisk(Job& job, const Key& key, CacheEntry kind = CacheEntry::Calibration);

/// Where the cache cannot be written, the bytes stay in memory and a warning is logged.
TensorPtr storeOnDisk(const Key& key, std::string bytes, CacheEntry kind = CacheEntry::Calibration);

void removeFromDisk(const Key& key);

/// Removes the oldest entries beyond the limit.
void trimDiskCache();

template <typename Value>
std::string bytesOfAll(const std::vector<Value>& values) {
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

template <typename Value>
std::vector<Value> valuesIn(std::string_view bytes) {
    std::vector<Value> values(bytes.size() / sizeof(Value));
    std::copy_n(bytes.begin(), values.size() * sizeof(Value), reinterpret_cast<char*>(values.data()));
    return values;
}

} // namespace ws
