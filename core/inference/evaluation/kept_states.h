#pragma once

// Keeps a text's states in the disk cache, so that the original runs once, and an edit from near its first change.

#include "inference/runner.h"

namespace ws {

class KeptStates {
public:
    /// The more tokens the whole text has, the fewer layers' states are kept. None are for 0.
    KeptStates(const Runner& runner, int64_t context, int64_t textTokens);

    /// Advances the job as running all layers does.
    Array finishedStatesOf(std::span<const TokenId> tokens) const;

private:
    const Runner& runner_;
    int64_t context_;
    std::set<int64_t, std::greater<>> stops_; ///< How many layers the kept states have been through
};

} // namespace ws
