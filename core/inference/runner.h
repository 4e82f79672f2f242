#pragma once

#include "inference/session.h"

namespace ws {

/// Tokens on their way through a model, in consecutive windows that do not see each other.
struct States {
    int64_t tokens = 0;
    int64_t context = 0;
    std::vector<float> values{}; ///< A row for each token

    size_t heapBytes() const { return values.size() * sizeof(float); }
};

/// For each slot of a layer, the sums of the squares of its input features. Empty for those that are no matrix.
using InputSquares = std::array<std::vector<double>, WsSlotCount>;

/// Takes states through a network, holding one layer's weights at a time. Each layer advances the job by its tokens.
class Runner {
public:
    /// Prepares the weights. No window will be longer than `context`.
    Runner(Session& session, Network network, int64_t context);

    const Network& network() const { return network_; }

    States embed(std::span<const TokenId> tokens, int64_t context);
    /// `layer` stands in for one of the network's own.
    void run(const NetworkLayer& layer, States& states, InputSquares* squares = nullptr);
    /// The layers from `first` on.
    void runFrom(size_t first, States& states);
    /// The final norm, after which the states are ready for the head.
    void finish(States& states);

    /// All of those, for the next tokens of one sequence. It caches their keys and values.
    States continueSequence(std::span<const TokenId> tokens);

private:
    class LoadedLayer;

    States embedAt(std::span<const TokenId> tokens, int64_t context, int64_t firstPosition);

    Session& session_;
    Network network_;
    int64_t context_;
    ArrayPtr rotations_;
    std::vector<ArrayPtr> memories_;
    int64_t cachedTokens_ = 0;
};

/// The length of the windows that a text is cut into. Fails for one that the network cannot take, and warns of one that
/// it was not trained for.
int64_t contextFor(Session& session, const Network& network, std::optional<int64_t> wanted);

/// How many tokens go through the layers together: whole windows, and few enough that their states take little memory.
int64_t tokensPerPass(const Session& session, const Network& network, int64_t context);

} // namespace ws
