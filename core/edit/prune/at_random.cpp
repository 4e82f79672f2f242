#include "edit/prune/pruner.h"

#include "base/scratch.h"
#include "base/text.h"
#include "edit/prune/estimate.h"

#include <mutex>

namespace ws {
namespace {

constexpr int bucketShift = 52;
constexpr size_t bucketCount = size_t{1} << (64 - bucketShift);

/// Runs `visit` on the lots of each chunk's unmasked entries, in any order and on any thread.
void forEachLots(Job& job, const PruningPool& pool, uint64_t salt,
                 const std::function<void(std::span<const uint64_t>)>& visit) {
    for (size_t member = 0; member < pool.members.size(); ++member) {
        const Tensor& tensor = *pool.members[member];
        const Reader reader = tensor.prepare(job);
        job.forEach(chunkCount(tensor.elements()), [&](int64_t chunk) {
            const Range range = chunkRange(tensor.elements(), chunk);
            const Scratch mask(range.count);
            const Scratch lots(range.count * int64_t{sizeof(uint64_t)});
            readMask(reader, range, mask.data<uint8_t>());
            size_t count = 0;
            for (int64_t index = 0; index < range.count; ++index) {
                lots.data<uint64_t>()[count] = lotOf(salt, pool.starts[member] + range.first + index);
                count += mask.data<uint8_t>()[index];
            }
            visit({lots.data<uint64_t>(), count});
        });
    }
}

/// The highest lot that is pruned. Empty if none is.
std::optional<uint64_t> findLastLot(Job& job, const PruningPool& pool, uint64_t salt) {
    std::mutex mutex;
    std::vector<int64_t> buckets(bucketCount);
    int64_t unmasked = 0;
    forEachLots(job, pool, salt, [&](std::span<const uint64_t> lots) {
        std::vector<int64_t> counts(bucketCount);
        for (const uint64_t lot : lots) {
            ++counts[lot >> bucketShift];
        }
        const std::lock_guard lock(mutex);
        std::ranges::transform(buckets, counts, buckets.begin(), std::plus());
        unmasked += std::ssize(lots);
    });
    int64_t left = pool.amount.within(unmasked, pool.label, "entries");
    if (left == 0) {
        return std::nullopt;
    }
    size_t bucket = 0;
    for (; left > buckets[bucket]; ++bucket) {
        left -= buckets[bucket];
    }
    std::vector<uint64_t> candidates;
    forEachLots(job, pool, salt, [&](std::span<const uint64_t> lots) {
        for (const uint64_t lot : lots) {
            if (lot >> bucketShift == bucket) {
                const std::lock_guard lock(mutex);
                candidates.push_back(lot);
            }
        }
    });
    const auto last = candidates.begin() + left - 1;
    std::ranges::nth_element(candidates, last);
    return *last;
}

class RandomPruner final : public Pruner {
public:
    RandomPruner(std::shared_ptr<const PruningPool> pool, size_t member, uint64_t salt)
        : Pruner(makeKey("random", pool->key, member, salt)), pool_(std::move(pool)), member_(member), salt_(salt) {}

    Reader apply(Job& job, const Reader& source, DType dtype) const override {
        const std::optional<uint64_t> last =
            *job.cache().get(makeKey("last lot", pool_->key, salt_), [&] { return findLastLot(job, *pool_, salt_); });
        return maskedReader(source, dtype,
                            [last, salt = salt_, start = pool_->starts[member_]](Range range, uint8_t* kept) {
                                for (int64_t index = 0; index < range.count; ++index) {
                                    kept[index] = !last || lotOf(salt, start + range.first + index) > *last ? 1 : 0;
                                }
                            });
    }

    void thin(Job& job, Magnitudes& magnitudes) const override {
        const double share = estimateCut(job, *pool_).share;
        for (Magnitudes::Bin& bin : magnitudes.bins) {
            bin.count *= 1 - share;
        }
    }

private:
    std::shared_ptr<const PruningPool> pool_;
    size_t member_;
    uint64_t salt_;
};

} // namespace

uint64_t saltOf(int64_t seed, std::string_view tensor) {
    // Not a Key, which may change between releases: a stored recipe must give the same bytes in all of them.
    uint64_t salt = lotOf(0, seed);
    for (const char character : tensor) {
        salt = lotOf(salt, static_cast<uint8_t>(character));
    }
    return salt;
}

PrunerPtr randomPruner(std::shared_ptr<const PruningPool> pool, size_t member, uint64_t salt) {
    return std::make_shared<RandomPruner>(std::move(pool), member, salt);
}

} // namespace ws
