#pragma once

#include "formats/checkpoint.h"

#include <unordered_map>

namespace ws {

/// A checkpoint's tensors by name, while they are folded into weights. One that is taken stays, without values.
class TensorPool {
public:
    explicit TensorPool(std::vector<StoredTensor>& tensors) : tensors_(tensors) {}

    const std::vector<StoredTensor>& tensors() const { return tensors_; }

    /// Null if it is absent or taken.
    StoredTensor* entry(std::string_view name) const {
        // Built on first use, which most checkpoints never come to.
        for (size_t index = byName_.empty() ? 0 : tensors_.size(); index < tensors_.size(); ++index) {
            byName_.emplace(tensors_[index].name, &tensors_[index]);
        }
        const auto found = byName_.find(name);
        return found != byName_.end() && found->second->values ? found->second : nullptr;
    }

    const Tensor* find(std::string_view name) const {
        const StoredTensor* found = entry(name);
        return found != nullptr ? found->values.get() : nullptr;
    }

    /// The first of those that are not taken, by name. A weight has few parts, so a longer list would only cost time.
    std::vector<const StoredTensor*> startingWith(const std::string& start) const {
        constexpr size_t most = 64;
        for (size_t index = sorted_.size(); index < tensors_.size(); ++index) {
            sorted_.emplace(tensors_[index].name, &tensors_[index]);
        }
        std::vector<const StoredTensor*> found;
        auto next = sorted_.lower_bound(start);
        for (size_t seen = 0; seen < most && next != sorted_.end() && next->first.starts_with(start); ++seen, ++next) {
            if (next->second->values) {
                found.push_back(next->second);
            }
        }
        return found;
    }

    /// Whether any tensor's name ends so, taken or not.
    bool hasEnding(std::string_view end) const {
        const auto [known, isNew] = endings_.try_emplace(end);
        if (isNew) {
            known->second =
                std::ranges::any_of(tensors_, [&](const auto& tensor) { return tensor.name.ends_with(end); });
        }
        return known->second;
    }

    TensorPtr take(std::string_view name) {
        StoredTensor* found = entry(name);
        return found != nullptr ? std::move(found->values) : nullptr;
    }

private:
    std::vector<StoredTensor>& tensors_;
    mutable std::unordered_map<std::string_view, StoredTensor*> byName_;
    mutable std::multimap<std::string_view, const StoredTensor*> sorted_;
    mutable std::map<std::string_view, bool> endings_;
};

} // namespace ws
