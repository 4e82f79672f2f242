#pragma once

#include <string>

namespace ws {

/// Both are clauses, without a capital or a full stop, so that they can be joined into a sentence.
struct Problem {
    std::string message; ///< What is wrong, with its cause
    std::string fix;

    bool operator==(const Problem&) const = default;
};

} // namespace ws
