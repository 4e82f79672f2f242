#pragma once

// Which indices of a tensor go on in a narrowed or padded one. Files do not record it, so it is told from the values.

#include "analysis/compare/comparison.h"

namespace ws {

/// Each change has the whole values of both sides, of one rank and two shapes. They become the part that both have,
/// index for index, or null where the values do not tell which that is. Every such edit keeps the order of the indices.
void alignReshaped(Job& job, const std::vector<TensorChange*>& changes);

} // namespace ws
