#pragma once

// Error feedback: each column's rounding error is made up for in the columns that are rounded later, so that the
// layer's output changes as little as it can. The formats stay as they are.

#include "compute/feedback_plan.h"
#include "inference/array.h"
#include "model/packed/stored_form.h"

#include <map>

namespace ws {

struct FeedbackResult {
    /// Those of consecutive matrices or rows follow one another, so a stack's are its experts', joined part by part.
    PartBytes parts;
    Array values; ///< What they decode to, on the CPU
};

/// Rounds the matrices that share an input. For one thread at a time; it uses all of the job's.
class FeedbackSolver {
public:
    /// `products` is H = XᵀX, damped so that it is positive definite. It is factored on its own device.
    explicit FeedbackSolver(Array products);

    /// Finds Q of the encoder's type with a small tr((T - Q) H (T - Q)ᵀ). `target` is T: all rows of the encoder's
    /// tensor, or some that make whole units. An entry that is zero there stays zero, in the types that keep zeros.
    FeedbackResult round(Job& job, const Encoder& encoder, std::span<const float> target);

private:
    const FeedbackPlan& planFor(Job& job, const RoundingScheme& scheme);

    Array products_;
    int64_t columns_;
    std::map<std::pair<int64_t, int64_t>, FeedbackPlan> plans_; ///< By group and unit
};

} // namespace ws
