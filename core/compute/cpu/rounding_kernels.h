#pragma once

// Highway kernels for the searches of compute/rounding.h. Their values must pass `canBeSearched`.

#include "compute/feedback_plan.h"
#include "tensor/tensor.h"

namespace ws::cpu {

/// A multiple of every target's tile, and so a good number of blocks or rows for one call.
constexpr int64_t roundingBatch = 64;

/// Rounds whole blocks so that their errors, weighted by `importance`, are small. That has a finite number for each
/// value, none below zero, or is null. Every target gives the same result.
void roundByImportance(const RoundingScheme& scheme, const float* values, const float* importance, int64_t blocks,
                       Rounded& out);

void roundWithFeedback(const RoundingScheme& scheme, const FeedbackPlan& plan, const float* matrix, int64_t rows,
                       Rounded& out);

} // namespace ws::cpu
