#include "analysis/compare/alignment.h"

#include "analysis/statistics/statistics.h"
#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "tensor/layout.h"

#include <cstring>
#include <numeric>

namespace ws {
namespace {

/// Ascending indices.
using Indices = std::vector<int64_t>;

Indices spreadIndices(int64_t count, int64_t first, int64_t end) {
    Indices indices(static_cast<size_t>(count));
    for (int64_t index = 0; index < count; ++index) {
        indices[static_cast<size_t>(index)] = first + index * (end - first) / count;
    }
    return indices;
}

int64_t elementsAfter(const Shape& shape, size_t dimension) {
    return elementCount({shape.begin() + static_cast<ptrdiff_t>(dimension) + 1, shape.end()});
}

TensorPtr gatheredAlong(const TensorPtr& source, size_t dimension, const Indices& indices) {
    Shape shape = source->shape();
    const int64_t length = std::exchange(shape[dimension], std::ssize(indices));
    if (length == std::ssize(indices)) {
        return source;
    }
    const int64_t inner = elementsAfter(shape, dimension);
    const int64_t size = bytesOf(source->dtype());
    const auto sourceIndex = [=, kept = std::make_shared<const Indices>(indices)](int64_t at) {
        const int64_t run = at / inner;
        return (run / std::ssize(*kept) * length + (*kept)[static_cast<size_t>(run % std::ssize(*kept))]) * inner +
               at % inner;
    };
    return makeTensor(source->dtype(), shape, makeKey("gathered", source->key(), dimension, indices), [=](Job& job) {
        return Reader{[=, reader = source->prepare(job)](Range range, std::byte* out) {
            const int64_t end = sourceIndex(range.end() - 1) + 1;
            const Scratch window(std::min(chunkElements, end - sourceIndex(range.first)) * size);
            Range held;
            for (int64_t at = range.first; at < range.end();) {
                const int64_t from = sourceIndex(at);
                if (from >= held.end()) {
                    held = {from, std::min(chunkElements, end - from)};
                    reader.values(held, window.data());
                }
                const int64_t count = std::min({inner - at % inner, range.end() - at, held.end() - from});
                std::memcpy(out + (at - range.first) * size, window.data() + (from - held.first) * size,
                            static_cast<size_t>(count * size));
                at += count;
            }
        }};
    });
}

/// Some of the values at each index of a dimension, from the same places in each.
struct SliceSamples {
    int64_t count = 0;
    int64_t width = 0;
    std::vector<float> values{};

    SliceSamples(Job& job, const TensorPtr& tensor, size_t dimension) : count(tensor->shape()[dimension]) {
        constexpr int64_t mostSampled = 64;
        const int64_t inner = elementsAfter(tensor->shape(), dimension);
        const int64_t outer = tensor->elements() / inner / count;
        const int64_t across = std::min(inner, mostSampled / std::min<int64_t>(outer, 8));
        const int64_t down = std::min(outer, mostSampled / across);
        width = down * across;
        const TensorPtr picked =
            gatheredAlong(gatheredAlong(reshaped(tensor, {outer, count, inner}), 0, spreadIndices(down, 0, outer)), 2,
                          spreadIndices(across, 0, inner));
        const Reader reader = picked->prepare(job);
        values.resize(static_cast<size_t>(picked->elements()));
        job.forEach(chunkCount(picked->elements()), [&](int64_t chunk) {
            const Range range = chunkRange(picked->elements(), chunk);
            const Scratch read(range.count * int64_t{sizeof(float)});
            cpu::readFloats(reader, picked->dtype(), range, read.data<float>());
            for (int64_t at = range.first; at < range.end(); ++at) {
                values[static_cast<size_t>(at / across % count * width + at / across / count * across + at % across)] =
                    read.data<float>()[at - range.first];
            }
        });
    }

    const float* at(int64_t index) const { return values.data() + index * width; }
};

/// What all slices share, as the rows of an embedding do, would make any two look alike.
void subtractSharedMean(SliceSamples& longer, SliceSamples& shorter) {
    std::vector<double> means(static_cast<size_t>(longer.width));
    for (size_t at = 0; at < longer.values.size(); ++at) {
        means[at % means.size()] +=
            std::isfinite(longer.values[at]) ? longer.values[at] / static_cast<double>(longer.count) : 0;
    }
    for (std::vector<float>* values : {&longer.values, &shorter.values}) {
        for (size_t at = 0; at < values->size(); ++at) {
            (*values)[at] -= static_cast<float>(means[at % means.size()]);
        }
    }
}

/// 0 for equal slices, and about 1 for unrelated ones.
double sliceDistance(const SliceSamples& longer, int64_t first, const SliceSamples& shorter, int64_t second) {
    const cpu::PairSums sums = cpu::pairSums(longer.at(first), shorter.at(second), longer.width);
    return sums.squaredDifferences == 0 ? 0 : sums.squaredDifferences / (sums.squaredFirst + sums.squaredSecond);
}

/// Gives each slice of `shorter` the next of `longer` that is within `tolerance`. Empty if a tenth of them have none.
Indices followSlices(Job& job, const SliceSamples& longer, const SliceSamples& shorter, double tolerance) {
    Indices found(static_cast<size_t>(shorter.count));
    std::vector<int64_t> missed;
    int64_t next = 0;
    for (int64_t slice = 0; slice < shorter.count; ++slice) {
        job.throwIfCancelled();
        const int64_t last = longer.count - (shorter.count - slice);
        int64_t candidate = next;
        while (candidate <= last && !(sliceDistance(longer, candidate, shorter, slice) <= tolerance)) {
            ++candidate;
        }
        if (candidate > last) {
            missed.push_back(slice);
            candidate = next;
        }
        if (10 * std::ssize(missed) > std::min(shorter.count, slice + 100)) {
            return {};
        }
        found[static_cast<size_t>(slice)] = candidate;
        next = candidate + 1;
    }
    // One that has none takes the nearest of those that its neighbours leave.
    std::ranges::reverse(missed);
    for (const int64_t slice : missed) {
        const auto position = static_cast<size_t>(slice);
        const int64_t end = position + 1 < found.size() ? found[position + 1] : longer.count;
        found[position] = std::ranges::min(spreadIndices(end - found[position], found[position], end), {},
                                           [&](int64_t index) { return sliceDistance(longer, index, shorter, slice); });
    }
    return found;
}

/// The indices of `longer` that `shorter` has. The two differ only along the dimension.
Indices findKeptIndices(Job& job, const TensorPtr& longer, const TensorPtr& shorter, size_t dimension) {
    SliceSamples first(job, longer, dimension);
    SliceSamples second(job, shorter, dimension);
    Indices found = followSlices(job, first, second, 0);
    // Few values can be near each other by chance.
    constexpr int64_t fewestTelling = 32;
    if (found.empty() && first.width >= fewestTelling) {
        subtractSharedMean(first, second);
        // Rounded, and then repaired or trained further.
        for (const double tolerance : {0.02, 0.3}) {
            found = found.empty() ? followSlices(job, first, second, tolerance) : found;
        }
    }
    return found;
}

std::vector<size_t> resizedDimensions(const TensorChange& change) {
    std::vector<size_t> dimensions;
    for (size_t dimension = 0; dimension < change.beforeValues->shape().size(); ++dimension) {
        if (change.beforeValues->shape()[dimension] != change.afterValues->shape()[dimension]) {
            dimensions.push_back(dimension);
        }
    }
    return dimensions;
}

/// The longer side along a dimension, and the shorter.
std::pair<TensorPtr&, TensorPtr&> sidesByLength(TensorChange& change, size_t dimension) {
    const bool shrinks = change.beforeValues->shape()[dimension] > change.afterValues->shape()[dimension];
    return {shrinks ? change.beforeValues : change.afterValues, shrinks ? change.afterValues : change.beforeValues};
}

/// The indices that some tensor kept. Others of its block keep the same ones.
struct KnownIndices {
    std::string name;
    int64_t length;
    Indices kept;
};

/// Each expert of a stack keeps indices of its own, so those of all are followed as one run.
bool alignStack(Job& job, TensorChange& change, size_t dimension) {
    const auto [longer, shorter] = sidesByLength(change, dimension);
    const auto turned = [&](const TensorPtr& stack) { return dimension == 2 ? transposed(stack) : stack; };
    const auto rowsOf = [&](const TensorPtr& stack) {
        const Shape shape = turned(stack)->shape();
        return reshaped(turned(stack), {shape[0] * shape[1], shape[2]});
    };
    const Indices kept = findKeptIndices(job, rowsOf(longer), rowsOf(shorter), 0);
    if (!kept.empty()) {
        longer = turned(reshaped(gatheredAlong(rowsOf(longer), 0, kept), turned(shorter)->shape()));
    }
    return !kept.empty();
}

bool alignByOwnValues(Job& job, TensorChange& change, std::vector<KnownIndices>& known) {
    const std::vector<size_t> dimensions = resizedDimensions(change);
    if (dimensions.size() != 1) {
        return false;
    }
    const size_t dimension = dimensions.front();
    const auto [longer, shorter] = sidesByLength(change, dimension);
    const Indices kept = findKeptIndices(job, longer, shorter, dimension);
    if (kept.empty()) {
        return longer->shape().size() == 3 && dimension > 0 && alignStack(job, change, dimension);
    }
    known.push_back({change.name, longer->shape()[dimension], kept});
    longer = gatheredAlong(longer, dimension, kept);
    return true;
}

/// The leading indices, and those of the tensors with these lengths whose names are the nearest.
std::vector<Indices> candidatesFor(const std::string& name, int64_t length, int64_t count,
                                   const std::vector<KnownIndices>& known) {
    constexpr size_t mostTried = 6;
    std::multimap<ptrdiff_t, const Indices*> byNearness;
    for (const KnownIndices& each : known) {
        if (each.length == length && std::ssize(each.kept) == count) {
            byNearness.emplace(name.begin() - std::ranges::mismatch(name, each.name).in1, &each.kept);
        }
    }
    std::vector<Indices> candidates{spreadIndices(count, 0, count)};
    for (const auto& [nearness, kept] : byNearness) {
        if (candidates.size() < mostTried && std::ranges::count(candidates, *kept) == 0) {
            candidates.push_back(*kept);
        }
    }
    return candidates;
}

/// The error over the spread of the values, which is above 1 for unrelated ones. A wrong pairing may start right, so
/// it is taken over the last quarter of each dimension.
double misalignmentOf(Job& job, const TensorChange& change, const std::vector<size_t>& dimensions) {
    std::array sides{change.beforeValues, change.afterValues};
    for (const size_t dimension : dimensions) {
        const int64_t length = sides[0]->shape()[dimension];
        const int64_t count = std::min(length, std::max<int64_t>(length / 4, 8));
        for (TensorPtr& side : sides) {
            side = gatheredAlong(side, dimension, spreadIndices(count, length - count, length));
        }
    }
    const double error = differenceOf(job, *sides[0], *sides[1]).rmse();
    return error == 0
               ? 0
               : error / std::max(statisticsOf(job, *sides[0]).deviation, statisticsOf(job, *sides[1]).deviation);
}

void alignByOthers(Job& job, TensorChange& change, const std::vector<KnownIndices>& known) {
    constexpr size_t mostPairings = 64;
    const std::vector<size_t> dimensions = resizedDimensions(change);
    std::vector<TensorChange> pairings{change};
    for (const size_t dimension : dimensions) {
        for (TensorChange& pairing : std::exchange(pairings, {})) {
            const auto [longer, shorter] = sidesByLength(pairing, dimension);
            const TensorPtr whole = longer;
            for (const Indices& kept :
                 candidatesFor(change.name, whole->shape()[dimension], shorter->shape()[dimension], known)) {
                longer = gatheredAlong(whole, dimension, kept);
                pairings.push_back(pairing);
            }
        }
        pairings.resize(std::min(pairings.size(), mostPairings));
    }
    change.beforeValues = change.afterValues = nullptr;
    double least = 0.8;
    for (const TensorChange& pairing : pairings) {
        if (const double misalignment = misalignmentOf(job, pairing, dimensions); misalignment < least) {
            least = misalignment;
            change = pairing;
        }
    }
}

} // namespace

void alignReshaped(Job& job, const std::vector<TensorChange*>& changes) {
    job.beginStage("Pairing the channels", 2 * std::ssize(changes));
    std::vector<KnownIndices> known;
    std::vector<TensorChange*> left;
    for (TensorChange* change : changes) {
        const bool isAligned = alignByOwnValues(job, *change, known);
        if (!isAligned) {
            left.push_back(change);
        }
        job.advance(isAligned ? 2 : 1);
    }
    for (TensorChange* change : left) {
        alignByOthers(job, *change, known);
        job.advance(1);
    }
}

} // namespace ws
