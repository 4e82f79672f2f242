#pragma once

#include "analysis/statistics/change.h"
#include "edit/prune/magnitude_cut.h"

#include <optional>

namespace ws {

/// How many unmasked entries have each magnitude, ascending. In an estimate the counts need not be whole.
struct Magnitudes {
    struct Bin {
        double magnitude;
        double count;
    };

    std::vector<Bin> bins;

    double count() const;
    /// Of the finite ones.
    double squares() const;
    size_t heapBytes() const { return bins.capacity() * sizeof(Bin); }
};

/// One method's choice of what to mask in one tensor. It can also be applied to the weights tied to that tensor.
class Pruner {
public:
    explicit Pruner(const Key& key) : key_(key) {}
    virtual ~Pruner() = default;

    const Key& key() const { return key_; }
    /// Makes the choice, and returns `source` with it.
    virtual Reader apply(Job& job, const Reader& source, DType dtype) const = 0;
    /// Takes from the counts about what the method would, without reading anything that depends on the amount.
    virtual void thin(Job& job, Magnitudes& magnitudes) const = 0;
    /// For a method that has one: all that is smaller goes. The estimate is exact for 16-bit types.
    virtual std::optional<double> threshold(Job& /*job*/, bool /*isEstimate*/) const { return std::nullopt; }
    /// The exact change of pruning `source`, where that needs no scan.
    virtual std::optional<Change> knownChange(Job& /*job*/, const Tensor& /*source*/) const { return std::nullopt; }

private:
    Key key_;
};

using PrunerPtr = std::shared_ptr<const Pruner>;

class PrunedTensor final : public Tensor {
public:
    PrunedTensor(TensorPtr source, PrunerPtr pruner);

    Reader prepare(Job& job) const override;
    const Tensor& source() const { return *source_; }
    const Pruner& pruner() const { return *pruner_; }

private:
    struct Readers {
        Reader unpruned; ///< Of the tensor before this step and the pruning steps just before it
        Reader pruned;
    };

    std::shared_ptr<const Readers> readers(Job& job) const;

    TensorPtr source_;
    PrunerPtr pruner_;
    mutable std::atomic<std::shared_ptr<const Readers>> readers_; ///< Kept only if the source has a mask already
};

/// The smallest magnitudes of a pool.
PrunerPtr magnitudePruner(std::shared_ptr<const PruningPool> pool, size_t member);

/// What a seed means for one tensor.
uint64_t saltOf(int64_t seed, std::string_view tensor);
PrunerPtr randomPruner(std::shared_ptr<const PruningPool> pool, size_t member, uint64_t salt);

/// Among the channels that are not wholly masked, those of least norm go, or with a salt any.
struct ChannelRule {
    TensorPtr tensor;
    size_t dimension;
    Amount amount;
    double norm;
    std::optional<uint64_t> salt;
    std::string name;    ///< For errors
    int64_t experts = 1; ///< The first dimension of a stack, in which each expert's channels compete by themselves
};
/// With `isForVector` it applies to a vector with an entry for each channel, such as the bias.
PrunerPtr channelPruner(const ChannelRule& rule, bool isForVector);

/// Keeps the largest of each group of neighbours along a dimension, whose length the group divides.
PrunerPtr patternPruner(TensorPtr tensor, size_t dimension, int64_t kept, int64_t group);

// For the methods.

/// `keep` writes 1 for each entry that stays and 0 for the others.
Reader maskedReader(const Reader& source, DType dtype, std::function<void(Range, uint8_t*)> keep);
/// The same reader, whose copies share what it holds. It always has a mask.
Reader sharedReader(Reader reader);
/// All ones for a reader without a mask.
void readMask(const Reader& reader, Range range, uint8_t* out);

/// A random-looking number for each position. No two positions share one, so there are no ties.
constexpr uint64_t lotOf(uint64_t salt, int64_t position) {
    // SplitMix64, by Steele, Lea and Flood.
    uint64_t bits = salt + static_cast<uint64_t>(position) * 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
}

} // namespace ws
