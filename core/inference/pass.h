#pragma once

// What the blocks of a network compute on.

#include "inference/session.h"

namespace ws {

/// What a block keeps of the tokens so far: keys and values, or a convolution's last inputs and a recurrent state.
using BlockMemory = std::pair<Array, Array>;

/// Sequences on their way through a network. They do not see each other. A copy goes on by itself.
struct States {
    Array values{};                 ///< A row for each token
    std::vector<int64_t> lengths{}; ///< Of the sequences, which follow one another
    std::vector<int64_t> tokens{};
    Array embeddings{}; ///< The first layer's input, where later layers read it too
    /// Keys and values that later layers share, by the layer and the batch's first row.
    std::map<std::pair<int64_t, int64_t>, BlockMemory> shared{};

    int64_t rows() const { return values.size(0); }
};

/// Of states that no layer has seen yet, one after another.
States joined(const std::vector<States>& parts);

/// For sequences of one length that go on: what each layer keeps of them.
struct SequenceCache {
    int64_t capacity = 0; ///< The most tokens that each will have
    int64_t length = 0;
    std::map<int64_t, BlockMemory> layers{};
};

/// Consecutive sequences of one length.
struct Batch {
    int64_t firstRow;
    int64_t sequences;
    int64_t length;
    int64_t earlier; ///< How many tokens of each are in the cache

    /// Its rows of an array with a row for each token, as sequences by tokens by the other dimensions.
    Array of(const Array& rows) const;
};

/// How a router sent tokens to one expert, and what came back.
struct ExpertUse {
    int64_t layer;
    int64_t expert;
    Array weights; ///< One for each token
    Array outputs; ///< Before they are weighted
};

/// Lets calibration see the blocks at work, and take part.
struct Observer {
    /// Stands in for each linear layer. It gets all the tokens of the states at once.
    std::function<Array(const Module&, const Array& input, const Array& residual)> project{};
    std::function<void(const ExpertUse&)> seeExpert{};
    /// An expert that fewer tokens choose also gets those that came nearest to it. They add nothing to the output.
    int64_t leastExpertTokens = 0;
    /// The states hold the same sequences this many times over. All are routed as the first are.
    int64_t copies = 1;
    /// Stands in for each convolution over pictures.
    std::function<Array(const Convolution&, const Array& input, const Array& residual)> convolve{};
    /// Added to the residual that the layer's last linear layer is shown, where their sum is the layer's output.
    Array outputShift{};
    /// Only sees the inputs of each linear layer, which is faster: it may get them in parts, on several threads.
    std::function<void(const Module&, const Array& input)> seeInput{};
};

/// One layer's work on some states.
struct Pass {
    Session& session;
    States& states;
    SequenceCache* cache = nullptr;
    const Observer* observer = nullptr;
    /// Where the block's output is simply added: what to, in units of that output. Only an observer needs it.
    Array residual{};

    void show(const Module& module, const Array& input) const;
    Array project(const Module& module, const Array& input) const;
    /// For the last linear layer of a block.
    Array projectOutput(const Module& module, const Array& input) const;
    Array convolve(const Convolution& convolution, const Array& input) const;
    /// All of a small parameter, without its shape.
    Array vectorOf(const Module& module) const { return session.load(module.weight).reshape({-1}); }

    /// Joins the results for each batch, which come as sequences by tokens by any features, into a row for each token.
    /// Several threads may compute at once.
    Array forEachBatch(const std::function<Array(const Batch&)>& compute) const;
};

/// How many rows to take at a time, of so many. A part's wide values stay in the processor's cache.
int64_t rowsInPart(const Session& session, int64_t rows);

/// For work on each row alone, which several threads may do at once.
Array forEachPart(Session& session, const Array& rows, const std::function<Array(const Array&)>& compute);

} // namespace ws
