#pragma once

// Folds blocks of logits into running sums, so that not even one token's are ever held whole.

#include "inference/array.h"

#include <array>
#include <cmath>

namespace ws {

/// One model's logits for one token, so far.
struct LogitSums {
    double peak = -HUGE_VAL;
    double total = 0; ///< Of exp(logit - peak)
    double target = 0;
    int64_t best = 0;

    double logTotal() const { return peak + std::log(total); }
};

struct TokenSums {
    int64_t target = -1; ///< The token that follows
    std::array<LogitSums, 2> sides{};
    double cross = 0; ///< Like the first side's total, with each term times the first logit less the second
};

/// Overwrites the logits, which are tokens by ids. Either side may be empty; `cross` is added to only with both.
void foldLogits(const std::array<Array, 2>& logits, int64_t firstId, std::span<TokenSums> sums);

} // namespace ws
