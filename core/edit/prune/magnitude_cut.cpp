#include "edit/prune/magnitude_cut.h"

#include "analysis/statistics/distribution.h"
#include "base/error.h"
#include "tensor/float_bits.h"

#include <utility>

namespace ws {
namespace {

/// A pool may be the whole model, and then its scans are worth reporting.
void forEachMember(Job& job, const PruningPool& pool, const std::function<void(size_t)>& visit) {
    const bool reports = pool.members.size() > 1;
    if (reports) {
        job.beginStage("Finding the threshold", std::ssize(pool.members));
    }
    for (size_t member = 0; member < pool.members.size(); ++member) {
        visit(member);
        job.advance(reports ? 1 : 0);
    }
}

PoolCut findCut(Job& job, const PruningPool& pool) {
    std::vector<int64_t> buckets(magnitudeBuckets);
    int64_t unmasked = 0;
    forEachMember(job, pool, [&](size_t member) {
        const auto distribution = distributionOf(job, *pool.members[member], pool.backend);
        for (const Distribution::Bin& bin : distribution->bins) {
            buckets[magnitudeBucket(std::abs(bin.value))] += bin.count;
            unmasked += bin.count;
        }
    });
    PoolCut cut{0, std::vector<PoolCut::Ties>(pool.members.size())};
    int64_t left = pool.amount.within(unmasked, pool.label, "entries");
    if (left == 0) {
        return cut;
    }
    uint32_t bucket = 0;
    for (; left > buckets[bucket]; ++bucket) {
        left -= buckets[bucket];
    }
    if (bucket >= floatInfinityBits >> 16) {
        fail("Pruning that much of {} would reach NaN or infinity; mend the tensor, or use a smaller amount.",
             pool.label);
    }

    MagnitudeCounts magnitudes;
    size_t mergedSize = 0;
    forEachMember(job, pool, [&](size_t member) {
        const auto found = magnitudesInBucket(job, *pool.members[member], bucket);
        magnitudes.counts.insert(magnitudes.counts.end(), found->counts.begin(), found->counts.end());
        if (magnitudes.counts.size() > 2 * mergedSize || member + 1 == pool.members.size()) {
            magnitudes.sortAndMerge();
            mergedSize = magnitudes.counts.size();
        }
    });
    auto threshold = magnitudes.counts.begin();
    for (; left > threshold->second; ++threshold) {
        left -= threshold->second;
    }
    cut.threshold = threshold->first;
    for (size_t member = 0; left > 0; ++member) {
        const auto found = magnitudesInBucket(job, *pool.members[member], bucket);
        const auto equal = std::ranges::find(found->counts, cut.threshold, &std::pair<double, int64_t>::first);
        const int64_t ties = equal != found->counts.end() ? equal->second : 0;
        cut.ties[member] = {std::min(left, ties), ties};
        left -= cut.ties[member].pruned;
    }
    return cut;
}

/// The index just after the `wanted`th unmasked entry whose magnitude is `threshold`.
int64_t findTieEnd(Job& job, const Tensor& tensor, double threshold, int64_t wanted) {
    const Reader reader = tensor.prepare(job);
    const int64_t chunks = chunkCount(tensor.elements());
    // Chunks are counted a few rounds of threads at a time, so that the scan can stop early.
    std::vector<int64_t> ties(static_cast<size_t>(job.threads()) * 8);
    for (int64_t first = 0; first < chunks; first += std::ssize(ties)) {
        const int64_t round = std::min(std::ssize(ties), chunks - first);
        job.forEach(round, [&](int64_t offset) {
            int64_t count = 0;
            forEachMagnitude(reader, tensor.dtype(), chunkRange(tensor.elements(), first + offset),
                             [&](int64_t, double magnitude) { count += magnitude == threshold ? 1 : 0; });
            ties[static_cast<size_t>(offset)] = count;
        });
        for (int64_t offset = 0; offset < round; ++offset) {
            if (wanted <= ties[static_cast<size_t>(offset)]) {
                int64_t end = 0;
                forEachMagnitude(reader, tensor.dtype(), chunkRange(tensor.elements(), first + offset),
                                 [&](int64_t index, double magnitude) {
                                     if (magnitude == threshold && --wanted == 0) {
                                         end = index + 1;
                                     }
                                 });
                return end;
            }
            wanted -= ties[static_cast<size_t>(offset)];
        }
    }
    throw std::logic_error("A tensor has fewer ties than its distribution counted.");
}

} // namespace

PruningPool::PruningPool(std::vector<TensorPtr> tensors, Amount amountToPrune, std::string name, BackendPtr counter)
    : members(std::move(tensors)), amount(amountToPrune), label(std::move(name)), backend(std::move(counter)) {
    KeyBuilder builder;
    int64_t start = 0;
    for (const TensorPtr& member : members) {
        builder.add(member->key());
        starts.push_back(std::exchange(start, checkedAdd(start, member->elements())));
    }
    membersKey = builder.finish();
    key = makeKey("pool", membersKey, amount.key());
}

std::shared_ptr<const PoolCut> cutOf(Job& job, const PruningPool& pool) {
    return job.cache().get(makeKey("cut", pool.key), [&] { return findCut(job, pool); });
}

Cut cutOf(Job& job, const PruningPool& pool, size_t member) {
    const auto cut = cutOf(job, pool);
    const PoolCut::Ties ties = cut->ties[member];
    const Tensor& tensor = *pool.members[member];
    if (ties.pruned == 0 || ties.pruned == ties.all) {
        return {cut->threshold, ties.pruned == 0 ? 0 : tensor.elements()};
    }
    const auto tieEnd = job.cache().get(makeKey("tie end", tensor.key(), cut->threshold, ties.pruned),
                                        [&] { return findTieEnd(job, tensor, cut->threshold, ties.pruned); });
    return {cut->threshold, *tieEnd};
}

} // namespace ws
