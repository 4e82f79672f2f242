#include "edit/structure/narrowed_tensor.h"

#include "base/scratch.h"

#include <cstring>
#include <span>

namespace ws {
namespace {

/// Maps a narrowed tensor to its source. The same runs of kept elements repeat for each index of the outer dimensions.
class IndexGather {
public:
    IndexGather(const std::vector<int64_t>& channels, int64_t length, int64_t inner)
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

/// A gather for each expert's slice of a tensor.
class ExpertGathers {
public:
    ExpertGathers(const Tensor& source, const AxisPlace& place, std::span<const int64_t> indices)
        : sourceSlice_(source.elements() / place.experts) {
        const int64_t length = source.shape()[place.dimension];
        const int64_t count = std::ssize(indices) / place.experts;
        slice_ = sourceSlice_ / length * count * place.copies;
        for (int64_t expert = 0; expert < place.experts; ++expert) {
            std::vector<int64_t> positions;
            for (const int64_t index :
                 indices.subspan(static_cast<size_t>(expert * count), static_cast<size_t>(count))) {
                for (int64_t copy = 0; copy < place.copies; ++copy) {
                    positions.push_back(place.positionOf(index, copy, length / place.copies));
                }
            }
            std::ranges::sort(positions);
            gathers_.emplace_back(positions, length, rowMajorStrides(source.shape())[place.dimension]);
        }
    }

    template <typename Element, typename Read>
    void read(const Read& readSource, int64_t size, Range range, Element* out) const {
        for (int64_t at = range.first; at < range.end();) {
            const int64_t expert = at / slice_;
            const Range part{at % slice_, std::min(slice_ - at % slice_, range.end() - at)};
            const auto readSlice = [&](Range wanted, Element* into) {
                readSource({expert * sourceSlice_ + wanted.first, wanted.count}, into);
            };
            gathers_[static_cast<size_t>(expert)].read(readSlice, size, part, out + (at - range.first) * size);
            at += part.count;
        }
    }

private:
    int64_t sourceSlice_;
    int64_t slice_ = 0;
    std::vector<IndexGather> gathers_;
};

} // namespace

TensorPtr narrowedTensor(const TensorPtr& source, const AxisPlace& place,
                         const std::shared_ptr<const KeptIndices>& kept) {
    Shape shape = source->shape();
    shape[place.dimension] = kept->count * place.copies;
    const Key key = makeKey("narrowed", source->key(), place.dimension, place.copies, place.isInterleaved,
                            place.experts, kept->key);
    return makeTensor(source->dtype(), std::move(shape), key, [source, place, kept](Job& job) {
        const auto gathers = std::make_shared<const ExpertGathers>(*source, place, kept->choose(job));
        const Reader whole = source->prepare(job);
        Reader reader{[gathers, values = whole.values, size = bytesOf(source->dtype())](Range range, std::byte* out) {
            gathers->read(values, size, range, out);
        }};
        if (whole.mask) {
            reader.mask = [gathers, mask = whole.mask](Range range, uint8_t* out) {
                gathers->read(mask, 1, range, out);
            };
        }
        return reader;
    });
}

} // namespace ws
