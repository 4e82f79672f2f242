#pragma once

// What all kinds of attention share. Arrays are sequences by tokens by heads by features.

#include "architecture/rope.h"
#include "inference/blocks/blocks.h"

namespace ws {

/// Rotary positions. The features come out with each pair's halves apart, which changes no product of two that both
/// went through it.
class Rotation {
public:
    explicit Rotation(const LayerSource& layer);

    const Rope& rope() const { return rope_; }
    /// Rotates queries and keys. The keys may be empty.
    void apply(const Batch& batch, Array& queries, Array& keys) const;

private:
    Array rotated(const Array& heads, const Array& cosines, const Array& sines) const;

    Rope rope_;
    std::vector<float> frequencies_; ///< Unless they depend on the length
    double factor_;
    bool pairsNeighbors_;
};

/// Which keys a query sees, and how their scores become weights.
class Attending {
public:
    Attending(const LayerSource& layer, double scale);

    /// Puts the batch's keys and values into the cache, if there is one, and returns them after the earlier ones.
    BlockMemory withEarlier(const Pass& pass, const Batch& batch, const Array& keys, const Array& values) const;
    /// `memory` is what `withEarlier` gave, here or in the layer whose cache is shared.
    Array operator()(const Pass& pass, const Batch& batch, const Array& queries, const BlockMemory& memory) const;

private:
    /// Added to the scores of `queries` against `keys`, which are ranges of positions. Empty where it would be all
    /// zero.
    Array maskFor(const Session& session, Range queries, Range keys) const;
    Array byProducts(const Pass& pass, Range positions, const Array& queries, const BlockMemory& memory) const;
    int64_t firstSeenBy(int64_t position) const;

    int64_t layer_;
    int64_t window_; ///< How many tokens one sees, itself included. 0 for all.
    bool isChunked_; ///< The windows do not slide, and begin at multiples of their length
    bool isCausal_;
    double scale_;
    double cap_;
    Module sinks_;
    std::vector<float> slopes_; ///< ALiBi's, for each head
};

/// The positions as floats, on the session's device.
Array positionsOf(const Session& session, Range positions);

} // namespace ws
