#include "inference/runner.h"

#include <cmath>

namespace ws {
namespace {

std::vector<float> rotationsOf(const Network& network, int64_t positions) {
    const size_t pairs = network.frequencies.size();
    std::vector<float> table(static_cast<size_t>(positions) * 2 * pairs);
    for (size_t position = 0; position < static_cast<size_t>(positions); ++position) {
        for (size_t pair = 0; pair < pairs; ++pair) {
            // Rounded to float32, as in transformers and so in training.
            const double angle = static_cast<float>(position) * network.frequencies[pair];
            table[2 * pairs * position + pair] = static_cast<float>(std::cos(angle) * network.rotationScale);
            table[2 * pairs * position + pairs + pair] = static_cast<float>(std::sin(angle) * network.rotationScale);
        }
    }
    return table;
}

/// Calls `visit` with short windows together, and with a shorter last one alone.
void forEachBatch(States& states, int64_t width, int64_t tokensAtOnce, const std::function<void(WsBatch&)>& visit) {
    for (int64_t first = 0; first < states.tokens;) {
        const int64_t left = states.tokens - first;
        const int64_t length = std::min(states.context, left);
        const int64_t sequences = std::max<int64_t>(std::min(left, tokensAtOnce) / length, 1);
        WsBatch batch{states.values.data() + first * width, sequences, length, width, nullptr, 0, {}};
        visit(batch);
        first += sequences * length;
    }
}

int64_t batchTokensFor(const Session& session) {
    // Each product packs its weights anew, which more rows pay for.
    return session.isOnGpu() ? 8192 : 1024;
}

} // namespace

class Runner::LoadedLayer {
public:
    LoadedLayer(const Runner& runner, const NetworkLayer& layer) {
        const Network& network = runner.network_;
        for (size_t slot = 0; slot < layer.parts.size(); ++slot) {
            const NetworkPart& part = layer.parts[slot];
            call.slots[slot] = {hold(runner, part.weight, 2 * slot), hold(runner, part.bias, 2 * slot + 1),
                                part.isTransposed};
        }
        call.heads = network.sizes.heads;
        call.keyValueHeads = network.sizes.keyValueHeads;
        call.headSize = network.sizes.headSize;
        call.norm = network.norm;
        call.activation = network.activation;
        call.attention = runner.session_.attention();
        call.attentionScale = layer.attentionScale;
        call.window = layer.window;
        call.rotations = layer.rotates ? runner.rotations_.get() : nullptr;
        call.rotatesNeighbours = network.rotatesNeighbours;
    }

    WsLayer call{};

private:
    const WsArray* hold(const Runner& runner, const TensorPtr& tensor, size_t buffer) {
        return tensor ? arrays_.emplace_back(runner.session_.load(tensor, buffer)).get() : nullptr;
    }

    std::vector<ArrayPtr> arrays_;
};

Runner::Runner(Session& session, Network network, int64_t context)
    : session_(session), network_(std::move(network)), context_(context) {
    session.prepare(network_);
    if (!network_.frequencies.empty()) {
        rotations_ = session.makeArray(rotationsOf(network_, context), context, network_.sizes.headSize);
    }
}

States Runner::embed(std::span<const TokenId> tokens, int64_t context) {
    return embedAt(tokens, context, 0);
}

States Runner::embedAt(std::span<const TokenId> tokens, int64_t context, int64_t firstPosition) {
    const int64_t width = network_.sizes.hidden;
    if (const TokenId largest = std::ranges::max(tokens); largest >= network_.sizes.vocabulary) {
        failAt(network_.path, "the text has token {}, and its embedding only {}; use the model's own tokenizer.",
               largest, countOf(network_.sizes.vocabulary, "row"));
    }
    States states{std::ssize(tokens), context, std::vector<float>(tokens.size() * static_cast<size_t>(width))};
    std::vector<float> positions;
    if (network_.positions.weight) {
        positions.resize(static_cast<size_t>(std::min(context, states.tokens) * width));
        session_.read(network_.positions.weight, {firstPosition * width, std::ssize(positions)}, positions.data());
    }
    std::map<TokenId, const float*> rowsRead;
    for (int64_t token = 0; token < states.tokens; ++token) {
        float* row = states.values.data() + token * width;
        const auto [earlier, isNew] = rowsRead.try_emplace(tokens[static_cast<size_t>(token)], row);
        if (isNew) {
            session_.read(network_.embedding.weight, {earlier->first * width, width}, row);
        } else {
            std::copy_n(earlier->second, width, row);
        }
    }
    for (int64_t token = 0; !positions.empty() && token < states.tokens; ++token) {
        float* row = states.values.data() + token * width;
        std::transform(row, row + width, positions.data() + token % context * width, row, std::plus());
    }
    return states;
}

void Runner::run(const NetworkLayer& layer, States& states, InputSquares* squares) {
    const LoadedLayer loaded(*this, layer);
    forEachBatch(states, network_.sizes.hidden, batchTokensFor(session_), [&](WsBatch& batch) {
        for (size_t slot = 0; squares != nullptr && slot < squares->size(); ++slot) {
            if (const NetworkPart& part = layer.parts[slot]; part.weight && part.weight->shape().size() == 2) {
                (*squares)[slot].resize(static_cast<size_t>(part.weight->shape()[part.isTransposed ? 0 : 1]));
                batch.inputSquares[slot] = (*squares)[slot].data();
            }
        }
        session_.runLayer(loaded.call, batch);
        session_.job().advance(batch.sequences * batch.length);
    });
    session_.countTokens(static_cast<double>(states.tokens) / static_cast<double>(network_.layers.size()));
}

void Runner::runFrom(size_t first, States& states) {
    for (size_t layer = first; layer < network_.layers.size(); ++layer) {
        run(network_.layers[layer], states);
    }
}

void Runner::finish(States& states) {
    const NetworkPart& norm = network_.finalNorm;
    const ArrayPtr scales = session_.load(norm.weight, 0);
    const ArrayPtr bias = norm.bias ? session_.load(norm.bias, 1) : nullptr;
    forEachBatch(states, network_.sizes.hidden, batchTokensFor(session_), [&](const WsBatch& batch) {
        session_.normalize(network_.norm, {scales.get(), bias.get(), false}, batch);
    });
}

States Runner::continueSequence(std::span<const TokenId> tokens) {
    const Decoder& sizes = network_.sizes;
    States states = embedAt(tokens, context_, cachedTokens_);
    for (size_t layer = 0; layer < network_.layers.size(); ++layer) {
        if (layer == memories_.size()) {
            memories_.push_back(session_.makeArray({}, context_, 2 * sizes.keyValueHeads * sizes.headSize));
        }
        session_.runLayer(
            LoadedLayer(*this, network_.layers[layer]).call,
            {states.values.data(), 1, states.tokens, sizes.hidden, memories_[layer].get(), cachedTokens_, {}});
    }
    cachedTokens_ += states.tokens;
    finish(states);
    return states;
}

int64_t contextFor(Session& session, const Network& network, std::optional<int64_t> wanted) {
    const int64_t own = network.sizes.context;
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
    const int64_t tokens =
        session.isOnGpu() ? 65'536 : std::max<int64_t>(4096, (int64_t{1} << 22) / network.sizes.hidden);
    return std::max<int64_t>(tokens / context, 1) * context;
}

} // namespace ws
