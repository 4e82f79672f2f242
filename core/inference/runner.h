#pragma once

#include "inference/network.h"
#include "inference/pass.h"

namespace ws {

/// Takes states through a network, holding one block's weights at a time. Each layer advances the job by its tokens.
class Runner {
public:
    /// Prepares the weights.
    Runner(Session& session, Network network);

    Session& session() const { return session_; }
    const Network& network() const { return network_; }

    States embed(std::span<const TokenId> tokens, std::vector<int64_t> lengths) const;
    void run(int64_t layer, States& states, const Observer* observer = nullptr) const;
    /// The layers from `first` on.
    void runFrom(int64_t first, States& states) const;
    /// The final norm, after which the states are ready for the head.
    void finish(States& states) const;

    /// All of those, for the next tokens of some sequences, which have equally many. Returns a row for each one's last.
    Array continueSequences(std::span<const TokenId> tokens, int64_t sequences, SequenceCache& cache) const;

    /// Gives some of the vocabulary's logits, for each row of finished states.
    std::function<Array(const Array&)> headFor(Range ids) const;
    /// How many to ask for at once.
    int64_t idsAtOnce() const;

private:
    States embedAfter(std::span<const TokenId> tokens, std::vector<int64_t> lengths, SequenceCache* cache) const;

    Session& session_;
    Network network_;
};

/// The lengths of consecutive windows, of which the last may be shorter.
std::vector<int64_t> windowLengths(int64_t tokens, int64_t context);

/// The length of the windows that a text is cut into. Fails for one that the network cannot take, and warns of one that
/// it was not trained for.
int64_t contextFor(Session& session, const Network& network, std::optional<int64_t> wanted);

/// How many tokens go through the layers together: whole windows, and few enough that their states take little memory.
int64_t tokensPerPass(const Session& session, const Network& network, int64_t context);

} // namespace ws
