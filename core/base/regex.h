#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

struct re_pattern_buffer; // NOLINT(readability-identifier-naming): Oniguruma names it.

namespace ws {

/// A regular expression over valid UTF-8, run by Oniguruma. Thread-safe.
class Regex {
public:
    enum class Syntax : uint8_t { Oniguruma, Python };

    /// Empty if the pattern is not valid.
    static std::optional<Regex> compile(std::string_view pattern, Syntax syntax = Syntax::Oniguruma);

    /// Whether a match starts at the text's start. Empty if finding out takes more than `mostRetries` backward steps.
    std::optional<bool> matchesStart(std::string_view text, size_t mostRetries) const;

    /// Visits the start and end of each match, from the left. A match may be empty, except right after another.
    /// False if trying one position takes more than `mostRetries` backward steps.
    bool forEachMatch(std::string_view text, size_t mostRetries,
                      const std::function<void(size_t start, size_t end)>& visit) const;

private:
    std::shared_ptr<re_pattern_buffer> compiled_;
};

} // namespace ws
