#pragma once

#include "analysis/pictures/heatmap.h"

namespace ws {

/// Fills the cells of `map` from the tensor's values.
void findPeaks(Job& job, const Tensor& tensor, Heatmap& map);

} // namespace ws
