#include "inference/settings.h"

#include "base/error.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace ws {

Attention parseAttention(std::string_view name) {
    const auto* found = std::ranges::find(attentionNames, name);
    if (found == attentionNames.end()) {
        fail<UsageError>("'{}' is not a back end for attention; use one of {}.", name, fmt::join(attentionNames, ", "));
    }
    return static_cast<Attention>(found - attentionNames.begin());
}

RunPrecision parsePrecision(std::string_view name) {
    const auto* found = std::ranges::find(precisionNames, name);
    if (found == precisionNames.end()) {
        fail<UsageError>("A model cannot be run in '{}'; use one of {}.", name, fmt::join(precisionNames, ", "));
    }
    return static_cast<RunPrecision>(found - precisionNames.begin());
}

} // namespace ws
