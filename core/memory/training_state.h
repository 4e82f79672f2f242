#pragma once

#include "memory/loaded_model.h"
#include "memory/request.h"

namespace ws {

// Both are 0 for a parameter that does not train.
int64_t gradientBytes(const LoadedParameter& parameter);
/// Without step counters and quantization tables, which are a few bytes a tensor.
int64_t optimizerBytes(const LoadedParameter& parameter, const TrainingRequest& training);

} // namespace ws
