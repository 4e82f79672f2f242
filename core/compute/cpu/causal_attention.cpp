#include "compute/cpu/causal_attention.h"

#include "base/scratch.h"
#include "base/worker_thread.h"
#include "compute/cpu/matrix_product.h"
#include "tensor/tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/causal_attention.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

/// 2 to a power of at most 0, to 2 parts in 10 million. What is too small to count is 0, and NaN stays NaN.
HWY_INLINE FloatVector powerOfTwo(FloatVector exponents) {
    const IntegerVector whole = hn::NearestInt(exponents);
    const FloatVector rest = hn::Sub(exponents, hn::ConvertTo(Floats(), whole));
    // Taylor's series.
    FloatVector sum = hn::Set(Floats(), 1.5403530e-4F);
    for (const float factor : {1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F, 2.4022651e-1F, 6.9314718e-1F, 1.0F}) {
        sum = hn::MulAdd(sum, rest, hn::Set(Floats(), factor));
    }
    const FloatVector power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(whole, hn::Set(Integers(), 127))));
    return hn::IfThenZeroElse(hn::Lt(exponents, hn::Set(Floats(), -64)), hn::Mul(sum, power));
}

/// Softmax of the first `seen` scores, times `scale`, without the division. The others become 0, up to `width`, which
/// is whole vectors. Returns their sum.
float weighScores(float* scores, int64_t seen, int64_t width, float scale) {
    std::fill(scores + seen, scores + width, -HUGE_VALF);
    FloatVector peak = hn::Set(Floats(), -HUGE_VALF);
    for (int64_t first = 0; first < width; first += laneCount()) {
        peak = hn::Max(peak, hn::Load(Floats(), scores + first));
    }
    peak = hn::MaxOfLanes(Floats(), peak);
    const FloatVector factor = hn::Set(Floats(), scale * std::numbers::log2e_v<float>);
    FloatVector sum = hn::Zero(Floats());
    for (int64_t first = 0; first < width; first += laneCount()) {
        const FloatVector weights = powerOfTwo(hn::Mul(hn::Sub(hn::Load(Floats(), scores + first), peak), factor));
        hn::Store(weights, Floats(), scores + first);
        sum = hn::Add(sum, weights);
    }
    return hn::GetLane(hn::SumOfLanes(Floats(), sum));
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {
namespace {

HWY_EXPORT(weighScores);

constexpr int64_t tileQueries = 64;

template <typename Float>
Float* startOf(const Heads<Float>& heads, int64_t sequence, int64_t head) {
    return heads.values + sequence * heads.sequenceStride + head * heads.headStride;
}

void attendWithHead(const Job& job, const CausalAttention& attention, const float* queries, const Panels& keys,
                    const Panels& values, float* out) {
    const int64_t features = attention.features;
    const Scratch memory(tileQueries * (attention.tokens + tileQueries) * int64_t{sizeof(float)});
    auto* scores = memory.data<float>();
    std::array<float, tileQueries> sums{};
    for (int64_t first = 0; first < attention.tokens; first += tileQueries) {
        const int64_t count = std::min(tileQueries, attention.tokens - first);
        const int64_t width = first + tileQueries;
        const int64_t queryStride = attention.queries.tokenStride;
        multiply(job, {queries + first * queryStride, count, features, queryStride}, keys,
                 {scores, count, first + count, width});
        for (int64_t row = 0; row < count; ++row) {
            sums[static_cast<size_t>(row)] =
                HWY_DYNAMIC_DISPATCH(weighScores)(scores + row * width, first + row + 1, width, attention.scale);
        }
        const StridedMatrix<float> mixed{out + first * attention.out.tokenStride, count, features,
                                         attention.out.tokenStride};
        multiply(job, {scores, count, first + count, width}, values, mixed);
        for (int64_t row = 0; row < count; ++row) {
            float* own = mixed.values + row * mixed.rowStride;
            std::transform(own, own + features, own,
                           [factor = 1 / sums[static_cast<size_t>(row)]](float sum) { return sum * factor; });
        }
    }
}

} // namespace

void attendCausally(const Job& job, const CausalAttention& attention) {
    const int64_t group = attention.queries.count / attention.keys.count;
    // Where threads share the work, each packs the keys again.
    const int64_t atOnce = isWorkerThread() ? group : 1;
    const int64_t tasks = attention.queries.count / atOnce;
    job.forEach(attention.sequences * tasks, [&](int64_t task) {
        const int64_t sequence = task / tasks;
        const int64_t firstHead = task % tasks * atOnce;
        Panels keys{attention.features, attention.tokens, Arithmetic::Float32};
        Panels values{attention.tokens, attention.features, Arithmetic::Float32};
        const Scratch words((keys.wordCount() + values.wordCount()) * int64_t{sizeof(float)});
        keys.words = words.data<float>();
        values.words = keys.words + keys.wordCount();
        packMatrix(job,
                   {startOf(attention.keys, sequence, firstHead / group), keys.rows, keys.columns, 1,
                    attention.keys.tokenStride},
                   keys);
        packMatrix(job,
                   {startOf(attention.values, sequence, firstHead / group), values.rows, values.columns,
                    attention.values.tokenStride},
                   values);
        for (int64_t head = firstHead; head < firstHead + atOnce; ++head) {
            attendWithHead(job, attention, startOf(attention.queries, sequence, head), keys, values,
                           startOf(attention.out, sequence, head));
        }
    });
}

} // namespace ws::cpu
#endif
