#pragma once

#include "memory/loaded_model.h"
#include "memory/request.h"

namespace ws {

// Both are 0 for a parameter that does not train.
int64_t gradientBytes(const LoadedParameter& parameter);
/// Without step counters and quantization tables, which are a few bytes a tensor.
int64_t optimizerBytes(const LoadedParameter& parameter, const TrainingRequest& training);

/// The fullest data-parallel rank's part of `bytes` that belong to the parameter. FSDP divides its rows.
int64_t dataParallelShare(const LoadedParameter& parameter, int64_t bytes, int64_t degree);

/// What ZeRO-3 and FSDP hold whole, when each layer is a unit and all the rest is one more.
class GatheredLayers {
public:
    void add(const LoadedParameter& parameter);
    /// That last unit, a layer and the one that is prefetched, with the gradients of the first two before their
    /// reduction.
    int64_t peakBytes() const;

private:
    std::map<std::pair<std::string, int64_t>, int64_t> layerWeights_;
    std::map<std::pair<std::string, int64_t>, int64_t> layerGradients_;
    int64_t outside_ = 0;
};

} // namespace ws
