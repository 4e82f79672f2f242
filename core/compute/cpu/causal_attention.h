#pragma once

#include "base/job.h"

namespace ws::cpu {

/// Sequences by heads by tokens by features. A token's features have no gaps.
template <typename Float>
struct Heads {
    Float* values;
    int64_t count;
    int64_t sequenceStride;
    int64_t headStride;
    int64_t tokenStride;
};

/// Consecutive heads may share keys and values.
struct CausalAttention {
    int64_t sequences;
    int64_t tokens;
    int64_t features;
    float scale;
    Heads<const float> queries;
    Heads<const float> keys;
    Heads<const float> values;
    Heads<float> out;
};

/// A tile of queries at a time, and only the keys that it can see, which is about half the work of LibTorch's kernel.
void attendCausally(const Job& job, const CausalAttention& attention);

} // namespace ws::cpu
