#pragma once

#include "tensor/tensor.h"

namespace ws {

/// Of every `group` consecutive inputs of an output, the `pruned` with the least scores go.
struct ScoreRule {
    TensorPtr matrix;          ///< Or a stack of them, whose norms follow one another
    bool isTransposed = false; ///< Inputs by outputs
    int64_t group = 0;
    int64_t pruned = 0;
};

/// A score is the magnitude times the input's norm, in float32. Of equal scores, the earlier input goes first. Returns
/// `source` with that mask.
Reader prunedByScore(Job& job, const ScoreRule& rule, const std::shared_ptr<const std::vector<float>>& norms,
                     const Reader& source, DType dtype);

} // namespace ws
