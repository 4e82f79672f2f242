#include "edit/prune/estimate.h"

#include "tensor/float_bits.h"

#include <cmath>

namespace ws {
namespace {

const PrunedTensor* asPruned(const Tensor& tensor) {
    return dynamic_cast<const PrunedTensor*>(&tensor);
}

/// A bin of a wide type stands for a span, whose middle is taken.
double magnitudeOf(const Distribution& distribution, float value) {
    if (!std::isfinite(value)) {
        return HUGE_VAL;
    }
    return std::abs(distribution.exact || value == 0 ? value : floatFromBits(bitsOfFloat(value) + 0x8000));
}

Magnitudes countMagnitudes(Job& job, const Tensor& tensor) {
    const auto distribution = distributionOf(job, tensor);
    MagnitudeCounts counts;
    for (const Distribution::Bin& bin : distribution->bins) {
        counts.counts.emplace_back(magnitudeOf(*distribution, bin.value), bin.count);
    }
    counts.sortAndMerge();
    Magnitudes magnitudes{std::vector<Magnitudes::Bin>(counts.counts.size())};
    std::ranges::transform(counts.counts, magnitudes.bins.begin(), [](const auto& entry) {
        return Magnitudes::Bin{entry.first, static_cast<double>(entry.second)};
    });
    return magnitudes;
}

/// The magnitudes of a whole pool, which no amount changes.
Magnitudes pooled(Job& job, const PruningPool& pool) {
    std::map<double, double> counts;
    for (const TensorPtr& member : pool.members) {
        const auto magnitudes = estimateMagnitudes(job, *member);
        for (const Magnitudes::Bin& bin : magnitudes->bins) {
            counts[bin.magnitude] += bin.count;
        }
    }
    Magnitudes all;
    for (const auto& [magnitude, count] : counts) {
        all.bins.push_back({magnitude, count});
    }
    return all;
}

CutEstimate cutWithin(const Magnitudes& magnitudes, const Amount& amount) {
    const double all = magnitudes.count();
    double left = std::min(all, static_cast<double>(amount.of(std::llround(all))));
    CutEstimate cut{0, 0, all > 0 ? left / all : 0};
    for (auto bin = magnitudes.bins.begin(); left > 0 && bin != magnitudes.bins.end(); left -= bin++->count) {
        cut.threshold = bin->magnitude;
        cut.tieShare = left < bin->count ? left / bin->count : 1;
    }
    return cut;
}

} // namespace

std::shared_ptr<const Magnitudes> estimateMagnitudes(Job& job, const Tensor& tensor) {
    const PrunedTensor* pruned = asPruned(tensor);
    if (pruned == nullptr) {
        return job.cache().get(makeKey("magnitudes", tensor.key()), [&] { return countMagnitudes(job, tensor); });
    }
    // The last step's estimate is not cached, since a slider asks for a new one at each move.
    const Tensor& source = pruned->source();
    Magnitudes magnitudes = *job.cache().get(makeKey("magnitudes", source.key()),
                                             [&] { return Magnitudes(*estimateMagnitudes(job, source)); });
    pruned->pruner().thin(job, magnitudes);
    return std::make_shared<const Magnitudes>(std::move(magnitudes));
}

CutEstimate estimateCut(Job& job, const PruningPool& pool) {
    return *job.cache().get(makeKey("estimated cut", pool.key), [&] {
        const auto magnitudes = pool.members.size() == 1 ? estimateMagnitudes(job, *pool.members.front())
                                                         : job.cache().get(makeKey("pooled", pool.membersKey),
                                                                           [&] { return pooled(job, pool); });
        return cutWithin(*magnitudes, pool.amount);
    });
}

bool isOnlyPruned(const Tensor& edited, const Tensor& reference) {
    const PrunedTensor* pruned = asPruned(edited);
    return pruned != nullptr &&
           (pruned->source().key() == reference.key() || isOnlyPruned(pruned->source(), reference));
}

Change estimateChange(Job& job, const Tensor& edited, const Tensor& reference) {
    const auto after = estimateMagnitudes(job, edited);
    const bool hasZeros = !after->bins.empty() && after->bins.front().magnitude == 0;
    const double nonzero = after->count() - (hasZeros ? after->bins.front().count : 0);
    return {edited.elements(), edited.elements() - std::llround(nonzero),
            std::max(0.0, estimateMagnitudes(job, reference)->squares() - after->squares())};
}

ValueSummary estimateSummary(Job& job, const Tensor& edited, const Tensor& reference) {
    const auto before = estimateMagnitudes(job, reference);
    const auto after = estimateMagnitudes(job, edited);
    Distribution distribution = *distributionOf(job, reference);
    for (Distribution::Bin& bin : distribution.bins) {
        // Thinning keeps the bins in their places.
        const auto at = static_cast<size_t>(std::ranges::lower_bound(before->bins, magnitudeOf(distribution, bin.value),
                                                                     {}, &Magnitudes::Bin::magnitude) -
                                            before->bins.begin());
        const int64_t kept =
            std::llround(static_cast<double>(bin.count) * after->bins[at].count / before->bins[at].count);
        distribution.masked += bin.count - kept;
        bin.count = kept;
    }
    std::erase_if(distribution.bins, [](const Distribution::Bin& bin) { return bin.count == 0; });
    const Statistics statistics = statisticsFrom(distribution);
    return {statistics, std::make_shared<const Distribution>(std::move(distribution)), {}, {}};
}

std::optional<double> thresholdOf(Job& job, const Tensor& edited, bool isEstimate) {
    const PrunedTensor* pruned = asPruned(edited);
    return pruned != nullptr ? pruned->pruner().threshold(job, isEstimate) : std::nullopt;
}

std::optional<double> soleThresholdOf(Job& job, const Tensor& edited, const Tensor& reference) {
    const std::optional<double> own = thresholdOf(job, edited, true);
    if (!own || asPruned(edited)->source().key() == reference.key()) {
        return own;
    }
    const std::optional<double> earlier = soleThresholdOf(job, asPruned(edited)->source(), reference);
    return earlier ? std::max(own, earlier) : std::nullopt;
}

Heatmap estimateHeatmap(Job& job, const Heatmap& before, const Tensor& reference, double threshold) {
    // For each peak's top bits: the share of the nonzero entries up to it that is below the threshold.
    std::vector<float> shares(magnitudeBuckets);
    const auto magnitudes = estimateMagnitudes(job, reference);
    double below = 0;
    double seen = 0;
    for (const Magnitudes::Bin& bin : magnitudes->bins) {
        if (bin.magnitude > 0) {
            below += bin.magnitude < threshold ? bin.count : 0;
            seen += bin.count;
            shares[magnitudeBucket(bin.magnitude)] = static_cast<float>(below / seen);
        }
    }
    Heatmap map = before;
    const float peakShare = 1 / static_cast<float>(map.rowStep * map.columnStep);
    const auto least = static_cast<float>(threshold);
    for (Heatmap::Cell& cell : map.cells) {
        const float others = std::max(0.0F, 1 - peakShare - cell.zeros);
        const float zeros = cell.zeros + others * shares[(bitsOfFloat(cell.peak) >> 16) % magnitudeBuckets];
        cell = std::abs(cell.peak) < least ? Heatmap::Cell{0, 1} : Heatmap::Cell{cell.peak, zeros};
    }
    return map;
}

} // namespace ws
