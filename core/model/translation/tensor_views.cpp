#include "model/translation/tensor_views.h"

#include "base/scratch.h"
#include "tensor/assembled.h"
#include "tensor/cast.h"
#include "tensor/layout.h"

#include <cstring>
#include <list>
#include <mutex>

namespace ws {
namespace {

using ReadRange = std::function<void(Range, std::byte*)>;

class Reordering {
public:
    Reordering(const std::vector<int64_t>& order, int64_t unit) : order_(order), runs_(order.size(), 1), unit_(unit) {
        for (size_t index = order.size() - 1; index-- > 0;) {
            runs_[index] += order[index] + 1 == order[index + 1] ? runs_[index + 1] : 0;
        }
    }

    void read(const ReadRange& source, int64_t size, Range range, std::byte* out) const {
        std::vector<Range> pieces;
        int64_t first = INT64_MAX;
        int64_t end = 0;
        for (int64_t at = range.first; at < range.end(); at += pieces.back().count) {
            const int64_t index = at / unit_ % std::ssize(order_);
            const auto slot = static_cast<size_t>(index);
            pieces.push_back(
                {at + (order_[slot] - index) * unit_, std::min(runs_[slot] * unit_ - at % unit_, range.end() - at)});
            first = std::min(first, pieces.back().first);
            end = std::max(end, pieces.back().end());
        }
        // One read that includes some unwanted elements is faster than many small ones.
        const bool readsOnce = end - first <= 4 * range.count;
        const Scratch span(readsOnce ? (end - first) * size : 0);
        if (readsOnce) {
            source({first, end - first}, span.data());
        }
        for (const Range& piece : pieces) {
            if (readsOnce) {
                std::memcpy(out, span.data() + (piece.first - first) * size, static_cast<size_t>(piece.count * size));
            } else {
                source(piece, out);
            }
            out += piece.count * size;
        }
    }

private:
    std::vector<int64_t> order_;
    std::vector<int64_t> runs_; ///< How many units from each stay neighbours
    int64_t unit_;
};

/// Holds the bands that are being read. One goes once all of it was asked for, so a scan leaves none behind.
class BandCache {
public:
    BandCache(ReadRange source, int64_t elements, int64_t size)
        : source_(std::move(source)), elements_(elements), size_(size) {}

    void read(Range range, std::byte* out) {
        while (range.count > 0) {
            const int64_t start = range.first / bandElements * bandElements;
            const Range whole{start, std::min(bandElements, elements_ - start)};
            const int64_t count = std::min(range.count, whole.end() - range.first);
            const std::shared_ptr<Band> band = take(whole, count);
            {
                const std::scoped_lock lock(band->mutex);
                if (band->bytes.empty()) {
                    std::vector<std::byte> bytes(static_cast<size_t>(whole.count * size_));
                    source_(whole, bytes.data());
                    band->bytes = std::move(bytes);
                }
            }
            std::memcpy(out, band->bytes.data() + (range.first - start) * size_, static_cast<size_t>(count * size_));
            out += count * size_;
            range = {range.first + count, range.count - count};
        }
    }

private:
    static constexpr int64_t bandElements = 8 * chunkElements;
    static constexpr size_t mostBands = 16;

    struct Band {
        int64_t first = 0;
        int64_t served = 0;
        std::mutex mutex;
        std::vector<std::byte> bytes;
    };

    std::shared_ptr<Band> take(Range whole, int64_t count) {
        const std::scoped_lock lock(mutex_);
        auto found = std::ranges::find(bands_, whole.first, &Band::first);
        if (found == bands_.end()) {
            found = bands_.insert(bands_.begin(), std::make_shared<Band>());
            (*found)->first = whole.first;
        }
        const std::shared_ptr<Band> band = *found;
        band->served += count;
        if (band->served >= whole.count) {
            bands_.erase(found);
        }
        bands_.resize(std::min(bands_.size(), mostBands));
        return band;
    }

    ReadRange source_;
    int64_t elements_;
    int64_t size_;
    std::mutex mutex_;
    std::list<std::shared_ptr<Band>> bands_; ///< The newest first
};

} // namespace

TensorPtr reordered(TensorPtr source, const std::vector<int64_t>& order, int64_t unit) {
    if (std::ranges::is_sorted(order)) {
        return source;
    }
    const auto reordering = std::make_shared<const Reordering>(order, unit);
    const Key key = makeKey("reordered", source->key(), order, unit);
    return makeTensor(source->dtype(), source->shape(), key, [source, reordering](Job& job) {
        const Reader plain = source->prepare(job);
        Reader view{[reordering, read = plain.values, size = bytesOf(source->dtype())](Range range, std::byte* out) {
            reordering->read(read, size, range, out);
        }};
        if (plain.mask) {
            const ReadRange maskBytes = [mask = plain.mask](Range range, std::byte* out) {
                mask(range, reinterpret_cast<uint8_t*>(out));
            };
            view.mask = [reordering, maskBytes](Range range, uint8_t* out) {
                reordering->read(maskBytes, 1, range, reinterpret_cast<std::byte*>(out));
            };
        }
        return view;
    });
}

TensorPtr changedValues(TensorPtr source, const Key& key, std::function<void(Range, float*)> change) {
    const TensorPtr floats = castTensor(std::move(source), DType::F32);
    return makeTensor(DType::F32, floats->shape(), makeKey("changed", floats->key(), key),
                      [floats, change = std::move(change)](Job& job) {
                          return Reader{[read = floats->prepare(job).values, change](Range range, std::byte* out) {
                              read(range, out);
                              change(range, reinterpret_cast<float*>(out));
                          }};
                      });
}

TensorPtr cutAlongSecond(TensorPtr source, int64_t first, int64_t count, int64_t step) {
    Shape shape = source->shape();
    Shape strides = rowMajorStrides(shape);
    const int64_t offset = first * strides[1];
    const int64_t rest = source->elements() - offset;
    shape[1] = count;
    strides[1] *= step;
    return stridedView(sliced(std::move(source), offset, {rest}), shape, strides);
}

TensorPtr joinedAlong(std::vector<TensorPtr> parts, size_t dimension) {
    const DType first = parts.front()->dtype();
    if (std::ranges::any_of(parts, [&](const TensorPtr& part) { return part->dtype() != first; })) {
        std::ranges::transform(parts, parts.begin(),
                               [](const TensorPtr& part) { return castTensor(part, DType::F32); });
    }
    return concatenated(parts, dimension);
}

TensorPtr readInBands(const TensorPtr& source) {
    return makeTensor(source->dtype(), source->shape(), source->key(), [source](Job& job) {
        const auto cache =
            std::make_shared<BandCache>(source->prepare(job).values, source->elements(), bytesOf(source->dtype()));
        return Reader{[cache](Range range, std::byte* out) { cache->read(range, out); }};
    });
}

} // namespace ws
