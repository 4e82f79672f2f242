#include "edit/structure/narrowed_tensor.h"

#include "analysis/statistics/norms.h"
#include "base/scratch.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

namespace ws {
namespace {

struct KeptChannels {
    std::vector<int64_t> indices;

    size_t heapBytes() const { return indices.capacity() * sizeof(int64_t); }
};

std::vector<double> channelNorms(Job& job, const ChannelChoice::Matrix& matrix) {
    const auto both = normsOf(job, *matrix.values);
    std::vector<double> norms = matrix.dimension == 0 ? both->rows : both->columns;
    if (matrix.bias) {
        std::vector<double> bias(norms.size());
        readDoubles(matrix.bias->prepare(job), matrix.bias->dtype(), {0, std::ssize(bias)}, bias.data());
        std::ranges::transform(norms, bias, norms.begin(), [](double norm, double offset) {
            return std::isfinite(offset) ? std::hypot(norm, offset) : norm;
        });
    }
    return norms;
}

KeptChannels strongest(Job& job, const std::vector<ChannelChoice::Matrix>& matrices, int64_t count) {
    std::vector<double> strengths = channelNorms(job, matrices.front());
    for (size_t index = 1; index < matrices.size(); ++index) {
        // Spelt out, since zero times an overflowed norm would be NaN, which has no order.
        std::ranges::transform(strengths, channelNorms(job, matrices[index]), strengths.begin(),
                               [](double a, double b) { return a == 0 || b == 0 ? 0 : a * b; });
    }
    std::vector<int64_t> order(strengths.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t channel) { return strengths[static_cast<size_t>(channel)]; });
    order.erase(order.begin(), order.end() - count);
    std::ranges::sort(order);
    return {std::move(order)};
}

/// Maps a narrowed tensor to its source. The same runs of kept elements repeat for each index of the outer dimensions.
class Gather {
public:
    Gather(const std::vector<int64_t>& channels, int64_t length, int64_t inner)
        : sourcePeriod_(length * inner), period_(std::ssize(channels) * inner) {
        int64_t first = 0;
        for (const int64_t channel : channels) {
            if (runs_.empty() || runs_.back().source + runs_.back().count != channel * inner) {
                runs_.push_back({first, channel * inner, 0});
            }
            runs_.back().count += inner;
            first += inner;
        }
    }

    /// Reads the source a chunk at a time, since few kept elements can span very many.
    template <typename Element, typename Read>
    void read(const Read& readSource, int64_t size, Range range, Element* out) const {
        const int64_t sourceEnd = sourceIndex(range.end() - 1) + 1;
        const Scratch memory(std::min(chunkElements, sourceEnd - sourceIndex(range.first)) * size);
        Range held;
        int64_t outer = range.first / period_;
        auto run = runAt(range.first);
        for (int64_t at = range.first; at < range.end();) {
            const int64_t within = at - outer * period_ - run->first;
            const int64_t from = outer * sourcePeriod_ + run->source + within;
            if (from >= held.end()) {
                held = {from, std::min(chunkElements, sourceEnd - from)};
                readSource(held, memory.data<Element>());
            }
            const int64_t count = std::min({run->count - within, range.end() - at, held.end() - from});
            std::memcpy(out + (at - range.first) * size, memory.data() + (from - held.first) * size,
                        static_cast<size_t>(count * size));
            at += count;
            if (within + count == run->count) {
                ++run;
            }
            if (run == runs_.end()) {
                run = runs_.begin();
                ++outer;
            }
        }
    }

private:
    struct Run {
        int64_t first;
        int64_t source;
        int64_t count;
    };

    std::vector<Run>::const_iterator runAt(int64_t index) const {
        return std::ranges::upper_bound(runs_, index % period_, {}, &Run::first) - 1;
    }

    int64_t sourceIndex(int64_t index) const {
        const auto run = runAt(index);
        return index / period_ * sourcePeriod_ + run->source + index % period_ - run->first;
    }

    std::vector<Run> runs_;
    int64_t sourcePeriod_;
    int64_t period_;
};

} // namespace

ChannelChoice::ChannelChoice(std::vector<Matrix> matrices, int64_t kept)
    : matrices_(std::move(matrices)), count_(kept), key_(makeKey("channel choice", kept)) {
    for (const Matrix& matrix : matrices_) {
        key_ = makeKey("channels of", key_, matrix.values->key(), matrix.dimension,
                       matrix.bias ? matrix.bias->key() : Key());
    }
}

std::vector<int64_t> ChannelChoice::channels(Job& job) const {
    return job.cache().get(key_, [&] { return strongest(job, matrices_, count_); })->indices;
}

TensorPtr narrowedTensor(const TensorPtr& source, size_t dimension,
                         const std::shared_ptr<const ChannelChoice>& choice) {
    Shape shape = source->shape();
    const int64_t inner = rowMajorStrides(shape)[dimension];
    const int64_t length = std::exchange(shape[dimension], choice->count());
    const Key key = makeKey("narrowed", source->key(), dimension, choice->key());
    return makeTensor(source->dtype(), std::move(shape), key, [source, choice, length, inner](Job& job) {
        const auto gather = std::make_shared<const Gather>(choice->channels(job), length, inner);
        const Reader whole = source->prepare(job);
        Reader reader{[gather, whole, size = bytesOf(source->dtype())](Range range, std::byte* out) {
            gather->read(whole.values, size, range, out);
        }};
        if (whole.mask) {
            reader.mask = [gather, whole](Range range, uint8_t* out) { gather->read(whole.mask, 1, range, out); };
        }
        return reader;
    });
}

} // namespace ws
