#pragma once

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
    std::string text() const;

    bool operator==(const Amount&) const = default;
};

} // namespace ws
