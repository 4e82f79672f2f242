#pragma once

// The plots of a tensor that may be pruned.

#include "analysis/pictures/tensor_content.h"

namespace ws {

/// `contentOf`, with the threshold of any pruning by magnitude.
TensorContent contentWithThreshold(Job& job, const ContentRequest& request);

/// For a tensor that is only pruned from the request's `scale`, whose content was computed before. It needs no scan.
TensorContent estimatePrunedContent(Job& job, const ContentRequest& request);

} // namespace ws
