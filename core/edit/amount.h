#pragma once

#include "base/key.h"

#include <cstdint>
#include <string>
#include <variant>

namespace ws {

/// How much to prune: a fraction of the entries, or a count of them.
struct Amount {
    std::variant<double, int64_t> value = 0.5;

    /// "0.5" and "50%" are fractions, and "50" is a count.
    static Amount parse(std::string_view text);

    void validate() const;
    /// A fraction rounds as Python's `round` does, half to even.
    int64_t of(int64_t entries) const;
    /// The same, but fails if there are not that many. `owner` and `things` are for the message.
    int64_t within(int64_t entries, std::string_view owner, std::string_view things) const;
    std::string text() const;
    Key key() const;

    bool operator==(const Amount&) const = default;
};

} // namespace ws
