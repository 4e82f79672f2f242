// Gated delta rules and Mamba 2. In both, each head has a matrix that decays, that keys and values are written to, and
// that queries read.

#include "inference/blocks/blocks.h"

#include <cmath>

namespace ws {
namespace {

/// Sequences by heads by tokens, and then by features.
struct ScanInputs {
    Array queries;
    Array keys;
    Array values;
    Array logDecays;
    /// For the delta rule: how far a token replaces what its key held. Without it, values are only added.
    Array strengths{};

    ScanInputs chunk(int64_t first, int64_t count) const {
        const auto part = [&](const Array& all) { return all ? all.narrow(2, first, count) : all; };
        return {part(queries), part(keys), part(values), part(logDecays), part(strengths)};
    }
};

/// Within a chunk the tokens are taken together, by products of matrices.
Array scanChunk(const ScanInputs& chunk, Array& state) {
    // In float64, since the decays between tokens are differences of these sums.
    const Array sums = chunk.logDecays.to(ArrayType::Float64).call("cumsum", {-1}).unsqueeze(-1);
    const auto decayOf = [](const Array& logs) {
        // Smaller decays would be denormal, which is slow and adds nothing.
        return logs.call("clamp", {-40.0, 0.0}).to(ArrayType::Float32).call("exp_");
    };
    const Array between = decayOf(sums - sums.transpose()).call("tril_");
    const Array fromStart = decayOf(sums);
    Array written = chunk.values;
    if (chunk.strengths) {
        const Array strengths = chunk.strengths.unsqueeze(-1);
        const Array overlaps = (chunk.keys.matmul(chunk.keys.transpose()) * between * strengths).call("tril_", {-1});
        const Array news = (chunk.values - (chunk.keys * fromStart).matmul(state)) * strengths;
        written = overlaps.call("linalg_solve_triangular", {news, false, true, true});
    }
    const Array output = (chunk.queries * fromStart).matmul(state) +
                         (chunk.queries.matmul(chunk.keys.transpose()) * between).matmul(written);
    const Array total = sums.narrow(-2, sums.size(-2) - 1, 1);
    state = state * decayOf(total) + (chunk.keys * decayOf(total - sums)).transpose().matmul(written);
    return output;
}

/// What the two have in common: a short causal convolution, and a step size that sets the decay.
class Recurrence {
public:
    explicit Recurrence(const LayerSource& layer)
        : layer_(layer.number), convolution_(layer.take("recurrent.convolution")),
          decay_(layer.take("recurrent.decay")), stepBias_(layer.take("recurrent.step_bias")),
          activation_(layer.activation()), holdsRates_(layer.isGguf()) {}

    /// Sequences by tokens by channels, in and out.
    Array convolve(const Pass& pass, const Array& input) const {
        const Array taps =
            pass.session.load(convolution_.weight).reshape({input.size(2), -1}).transpose().call("contiguous");
        const int64_t length = input.size(1);
        const int64_t earlier = taps.size(0) - 1;
        Array unused;
        Array& last = pass.cache != nullptr ? pass.cache->layers[layer_].first : unused;
        const Array padded =
            concatenate({last ? last : input.zeros({input.size(0), earlier, input.size(2)}), input}, 1);
        last = padded.narrow(1, length, earlier).copy();
        const Array sum = input * taps.select(0, earlier);
        for (int64_t tap = 0; tap < earlier; ++tap) {
            sum.call("addcmul_", {padded.narrow(1, tap, length), taps.select(0, tap)});
        }
        return activation_(convolution_.bias ? sum + pass.session.biasOf(convolution_) : sum);
    }

    Array stepsFrom(const Pass& pass, const Array& projected) const {
        return (projected + pass.vectorOf(stepBias_)).call("softplus");
    }

    /// From sequences by tokens by heads.
    Array logDecaysFor(const Pass& pass, const Array& steps) const {
        const Array stored = pass.vectorOf(decay_);
        return (steps * (holdsRates_ ? stored : stored.call("exp") * -1)).transpose(1, 2);
    }

    /// Gives sequences by tokens by heads by features.
    Array scan(const Pass& pass, const ScanInputs& inputs) const {
        constexpr int64_t chunkLength = 64;
        Array unused;
        Array& state = pass.cache != nullptr ? pass.cache->layers[layer_].second : unused;
        const Shape values = inputs.values.shape();
        state = state ? state : inputs.values.zeros({values[0], values[1], inputs.keys.size(3), values[3]});
        std::vector<Array> outputs;
        for (int64_t first = 0; first < values[2]; first += chunkLength) {
            outputs.push_back(scanChunk(inputs.chunk(first, std::min(chunkLength, values[2] - first)), state));
        }
        return concatenate(outputs, 2).transpose(1, 2);
    }

private:
    int64_t layer_;
    Module convolution_;
    Module decay_;
    Module stepBias_;
    Activation activation_;
    bool holdsRates_; ///< A GGUF holds -exp(A_log)
};

/// Some channels of sequences by tokens, as sequences by heads by tokens by features.
Array headsOf(const Array& channels, int64_t first, int64_t heads, int64_t size) {
    return channels.narrow(2, first, heads * size).reshape({channels.size(0), -1, heads, size}).transpose(1, 2);
}

Array forEachValueHead(const Array& shared, int64_t heads, bool isTiled) {
    const int64_t copies = heads / shared.size(1);
    return isTiled ? shared.call("repeat", {Shape{1, copies, 1, 1}})
                   : shared.call("repeat_interleave.self_int", {copies, 1});
}

class DeltaRule {
public:
    explicit DeltaRule(const LayerSource& layer)
        : recurrence_(layer), input_(layer.take("recurrent.input")), gate_(layer.take("recurrent.gate")),
          step_(layer.take("recurrent.step")), strength_(layer.take("recurrent.strength")),
          output_(layer.take("recurrent.output")), norm_{layer.take("recurrent.norm"), layer.plainNorm().epsilon},
          keyHeads_(layer.size("state_key_heads")), keySize_(layer.size("state_key_size")),
          heads_(layer.size("state_heads")), valueSize_(layer.size("state_value_size")), isTiled_(layer.isGguf()) {
        if (heads_ % keyHeads_ != 0) {
            refuse("its sizes are missing or do not fit together");
        }
    }

    Array operator()(const Pass& pass, const Array& input) const {
        const Array projected = pass.project(input_, input);
        const Array gates = pass.project(gate_, input).call("silu_");
        const Array steps = recurrence_.stepsFrom(pass, pass.project(step_, input));
        const Array strengths = pass.project(strength_, input).call("sigmoid_");
        const Array mixed = pass.forEachBatch([&](const Batch& batch) {
            const Array channels = recurrence_.convolve(pass, batch.of(projected));
            const auto unitHeads = [&](int64_t first) {
                const Array own = headsOf(channels, first, keyHeads_, keySize_);
                return forEachValueHead(own * ((own * own).sum(-1, true) + 1e-6).call("rsqrt_"), heads_, isTiled_);
            };
            const int64_t keyWidth = keyHeads_ * keySize_;
            return norm_(
                pass.session,
                recurrence_.scan(pass, {unitHeads(0) * (1 / std::sqrt(static_cast<double>(keySize_))),
                                        unitHeads(keyWidth), headsOf(channels, 2 * keyWidth, heads_, valueSize_),
                                        recurrence_.logDecaysFor(pass, batch.of(steps)),
                                        batch.of(strengths).transpose(1, 2)}));
        });
        return pass.projectOutput(output_, mixed.call("mul_.Tensor", {gates}));
    }

private:
    Recurrence recurrence_;
    Module input_;
    Module gate_;
    Module step_;
    Module strength_;
    Module output_;
    Norm norm_;
    int64_t keyHeads_;
    int64_t keySize_;
    int64_t heads_;
    int64_t valueSize_;
    bool isTiled_; ///< In a GGUF the value heads go round the key heads, and do not come in a group for each
};

/// transformers writes an open end as Infinity, or as an object that stands for it.
std::pair<double, double> stepLimitsOf(const LayerSource& layer) {
    const Json limits = layer.architecture().value("step_limits");
    if (limits.is_null()) {
        return {0, HUGE_VAL};
    }
    if (!limits.is_array() || limits.size() != 2 || !limits[0].is_number() ||
        (!limits[1].is_number() && !contains(limits[1].dump(), "Infinity"))) {
        refuse("its config has no two numbers as {}", layer.architecture().keyOf("step_limits"));
    }
    return {limits[0].get<double>(), asNumber(&limits[1]).value_or(HUGE_VAL)};
}

class StateSpace {
public:
    explicit StateSpace(const LayerSource& layer)
        : recurrence_(layer), input_(layer.take("recurrent.input")), output_(layer.take("recurrent.output")),
          skip_(layer.take("recurrent.skip")), normWeight_(layer.take("recurrent.norm")), norm_(layer.plainNorm()),
          heads_(layer.size("state_heads")), inner_(layer.size("inner")), groups_(layer.size("state_groups")),
          keySize_(layer.size("state_key_size")), stepLimits_(stepLimitsOf(layer)) {
        if (inner_ % heads_ != 0 || heads_ % groups_ != 0) {
            refuse("its sizes are missing or do not fit together");
        }
    }

    Array operator()(const Pass& pass, const Array& input) const {
        const Array projected = pass.project(input_, input);
        const int64_t keyWidth = groups_ * keySize_;
        const Array mixed = pass.forEachBatch([&](const Batch& batch) {
            const Array own = batch.of(projected);
            const Array channels = recurrence_.convolve(pass, own.narrow(2, inner_, inner_ + 2 * keyWidth));
            const Array steps = recurrence_.stepsFrom(pass, own.narrow(2, 2 * (inner_ + keyWidth), heads_))
                                    .call("clamp_", {stepLimits_.first, stepLimits_.second});
            const Array values = headsOf(channels, 0, heads_, inner_ / heads_);
            const auto shared = [&](int64_t first) {
                return forEachValueHead(headsOf(channels, first, groups_, keySize_), heads_, false);
            };
            const Array read = recurrence_.scan(pass, {shared(inner_ + keyWidth), shared(inner_),
                                                       values * steps.transpose(1, 2).unsqueeze(-1),
                                                       recurrence_.logDecaysFor(pass, steps)});
            const Array gated = (read + values.transpose(1, 2) * pass.vectorOf(skip_).unsqueeze(1))
                                    .reshape({batch.sequences, -1, inner_}) *
                                own.narrow(2, 0, inner_).call("silu");
            return norm_(pass.session, gated.reshape({-1, inner_ / groups_}));
        });
        return pass.projectOutput(output_, mixed.call("mul_.Tensor", {pass.vectorOf(normWeight_)}));
    }

private:
    Recurrence recurrence_;
    Module input_;
    Module output_;
    Module skip_;
    Module normWeight_;
    Norm norm_;
    int64_t heads_;
    int64_t inner_;
    int64_t groups_;
    int64_t keySize_;
    std::pair<double, double> stepLimits_;
};

} // namespace

BlockFunction deltaRuleBlock(const LayerSource& layer) {
    return DeltaRule(layer);
}

BlockFunction stateSpaceBlock(const LayerSource& layer) {
    return StateSpace(layer);
}

} // namespace ws
