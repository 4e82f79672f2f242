#include "inference/runner.h"

#include "inference/blocks/blocks.h"

namespace ws {

Runner::Runner(Session& session, Network network) : session_(session), network_(std::move(network)) {
    if (constexpr int64_t widestSmall = 128; network_.hidden <= widestSmall) {
        session.useOneThread();
    }
    if (network_.runtimeRoundsActivations) {
        session.warn("int8 and fp8 runtimes also round the activations to 8 bits. Only the rounding of the weights is "
                     "measured here.");
    }
    const auto prepare = [&](const std::vector<Module>& modules) {
        std::ranges::for_each(modules, std::bind_front(&Session::prepare, &session));
    };
    prepare(network_.inputModules);
    std::ranges::for_each(network_.layers, prepare, &NetworkLayer::modules);
    prepare(network_.outputModules);
}

States Runner::embed(std::span<const TokenId> tokens, std::vector<int64_t> lengths) const {
    return embedAfter(tokens, std::move(lengths), nullptr);
}

States Runner::embedAfter(std::span<const TokenId> tokens, std::vector<int64_t> lengths, SequenceCache* cache) const {
    if (const TokenId largest = std::ranges::max(tokens); largest >= network_.vocabulary) {
        failAt(network_.path, "the text has token {}, and its embedding only {}; use the model's own tokenizer.",
               largest, countOf(network_.vocabulary, "row"));
    }
    States states{{}, std::move(lengths), {tokens.begin(), tokens.end()}};
    Pass pass{session_, states, cache};
    network_.embed(pass);
    return states;
}

void Runner::run(int64_t layer, States& states, const Observer* observer) const {
    Pass pass{session_, states, nullptr, observer};
    network_.layers.at(static_cast<size_t>(layer)).run(pass);
    session_.job().advance(states.rows());
    session_.countTokens(static_cast<double>(states.rows()) / static_cast<double>(network_.depth()));
}

void Runner::runFrom(int64_t first, States& states) const {
    for (int64_t layer = first; layer < network_.depth(); ++layer) {
        run(layer, states);
    }
}

void Runner::finish(States& states) const {
    Pass pass{session_, states};
    network_.finish(pass);
    states.embeddings = {};
    states.shared.clear();
}

Array Runner::continueSequences(std::span<const TokenId> tokens, int64_t sequences, SequenceCache& cache) const {
    const int64_t length = std::ssize(tokens) / sequences;
    States states = embedAfter(tokens, windowLengths(std::ssize(tokens), length), &cache);
    Pass pass{session_, states, &cache};
    for (const NetworkLayer& layer : network_.layers) {
        layer.run(pass);
    }
    cache.length += length;
    states.values = states.values.reshape({sequences, length, -1}).select(1, length - 1);
    finish(states);
    return states.values;
}

std::function<Array(const Array&)> Runner::headFor(Range ids) const {
    return [this, head = session_.linearOf(network_.head, ids)](const Array& finished) {
        return softCapped(head(finished) * network_.logitScale, network_.logitCap);
    };
}

int64_t Runner::idsAtOnce() const {
    // On the CPU a block of logits stays in the cache.
    return session_.takesLargeBatches() ? 16'384 : 1024;
}

std::vector<int64_t> windowLengths(int64_t tokens, int64_t context) {
    std::vector<int64_t> lengths;
    for (int64_t first = 0; first < tokens; first += context) {
        lengths.push_back(std::min(context, tokens - first));
    }
    return lengths;
}

int64_t contextFor(Session& session, const Network& network, std::optional<int64_t> wanted) {
    const int64_t own = network.context;
    const int64_t context = wanted.value_or(std::min(usualContext, own));
    if (context < 2) {
        fail<UsageError>("A context of {} leaves nothing to predict; use 2 or more tokens.", context);
    }
    if (context > own && !network.runsBeyondContext) {
        failAt(network.path, "it takes at most {} at once; use a context within that.", countOf(own, "token"));
    }
    if (context > own) {
        session.warn(fmt::format("The context is longer than the model's own {}, so expect a high perplexity.",
                                 countOf(own, "token")));
    }
    return context;
}

int64_t tokensPerPass(const Session& session, const Network& network, int64_t context) {
    // Every pass reads all the weights again, which a GPU would mostly wait for.
    // Each expert sees only some of the tokens.
    const bool hasExperts = std::ranges::any_of(
        network.layers.back().modules, [](const Module& module) { return module.part.block == Block::Experts; });
    const int64_t tokens = session.takesLargeBatches()
                               ? 65'536
                               : std::max<int64_t>(hasExperts ? 8192 : 4096, (int64_t{1} << 22) / network.hidden);
    return std::max<int64_t>(tokens / context, 1) * context;
}

} // namespace ws
