#include "edit/prune/pruner.h"

#include "analysis/statistics/distribution.h"
#include "edit/prune/estimate.h"

#include <limits>

namespace ws {
namespace {

/// The float types order their magnitudes as their bits do once the sign is cleared, so a cut is a
/// comparison of integers. `visit(index, kept)` runs for each of the elements, which start at `range.first`.
template <typename Bits, typename Visit>
void compareBits(const Bits* elements, Range range, Bits threshold, int64_t tieEnd, const Visit& visit) {
    constexpr Bits magnitudeMask = std::numeric_limits<Bits>::max() >> 1;
    const int64_t split = std::clamp<int64_t>(tieEnd - range.first, 0, range.count);
    for (int64_t index = 0; index < split; ++index) {
        visit(index, (elements[index] & magnitudeMask) > threshold);
    }
    for (int64_t index = split; index < range.count; ++index) {
        visit(index, (elements[index] & magnitudeMask) >= threshold);
    }
}

/// `bound` is the threshold in the tensor's own type.
template <typename Bits>
Reader cutReader(const Reader& source, Bits bound, int64_t tieEnd) {
    const auto values = [=](Range range, std::byte* out) {
        source.values(range, out);
        auto* elements = reinterpret_cast<Bits*>(out);
        compareBits(elements, range, bound, tieEnd,
                    [elements](int64_t index, bool kept) { elements[index] = kept ? elements[index] : 0; });
    };
    const auto mask = [=](Range range, uint8_t* out) {
        const Scratch elements(range.count * int64_t{sizeof(Bits)});
        source.values(range, elements.data());
        readMask(source, range, out);
        compareBits(elements.data<Bits>(), range, bound, tieEnd,
                    [out](int64_t index, bool kept) { out[index] = kept ? out[index] : 0; });
    };
    return {values, mask};
}

/// A pool of mixed types can have a threshold that this type cannot hold. The least magnitude that is not
/// below it cuts the same entries, with no ties.
template <typename Bits>
Reader cutReader(const Reader& source, DType dtype, Cut cut) {
    const auto valueOf = [&](Bits bits) {
        double value = 0;
        elementType(dtype).toDoubles(reinterpret_cast<const std::byte*>(&bits), 1, &value);
        return value;
    };
    Bits low = 0;
    for (Bits high = std::numeric_limits<Bits>::max() >> 1; low < high;) {
        const auto middle = static_cast<Bits>(low + (high - low) / 2);
        if (valueOf(middle) < cut.threshold) {
            low = static_cast<Bits>(middle + 1);
        } else {
            high = middle;
        }
    }
    return cutReader<Bits>(source, low, valueOf(low) == cut.threshold ? cut.tieEnd : 0);
}

class MagnitudePruner final : public Pruner {
public:
    MagnitudePruner(std::shared_ptr<const PruningPool> pool, size_t member)
        : Pruner(makeKey("magnitude", pool->key, member)), pool_(std::move(pool)), member_(member) {}

    Reader apply(Job& job, const Reader& source, DType dtype) const override {
        const Cut cut = cutOf(job, *pool_, member_);
        switch (bytesOf(dtype)) {
        case 2:
            return cutReader<uint16_t>(source, dtype, cut);
        case 4:
            return cutReader<uint32_t>(source, dtype, cut);
        default:
            return cutReader<uint64_t>(source, dtype, cut);
        }
    }

    void thin(Job& job, Magnitudes& magnitudes) const override {
        const CutEstimate cut = estimateCut(job, *pool_);
        for (auto bin = magnitudes.bins.begin(); bin != magnitudes.bins.end() && bin->magnitude <= cut.threshold;
             ++bin) {
            bin->count *= bin->magnitude < cut.threshold ? 0 : 1 - cut.tieShare;
        }
    }

    std::optional<double> threshold(Job& job, bool isEstimate) const override {
        return isEstimate ? estimateCut(job, *pool_).threshold : cutOf(job, *pool_)->threshold;
    }

    std::optional<Change> knownChange(Job& job, const Tensor& source) const override {
        if (bytesOf(source.dtype()) > 2 || source.key() != pool_->members[member_]->key()) {
            return std::nullopt;
        }
        const auto cut = cutOf(job, *pool_);
        const auto distribution = distributionOf(job, source);
        const int64_t ties = cut->threshold > 0 ? cut->ties[member_].pruned : 0;
        Change change{source.elements(), distribution->masked + ties,
                      cut->threshold * cut->threshold * static_cast<double>(ties)};
        for (const Distribution::Bin& bin : distribution->bins) {
            const double magnitude = std::abs(bin.value);
            if (magnitude < cut->threshold || magnitude == 0) {
                change.zeros += bin.count;
                change.squaredError += magnitude * magnitude * static_cast<double>(bin.count);
            }
        }
        return change;
    }

private:
    std::shared_ptr<const PruningPool> pool_;
    size_t member_;
};

} // namespace

PrunerPtr magnitudePruner(std::shared_ptr<const PruningPool> pool, size_t member) {
    return std::make_shared<MagnitudePruner>(std::move(pool), member);
}

} // namespace ws
