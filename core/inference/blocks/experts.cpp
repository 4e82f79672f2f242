// A router, and the experts that it sends each token to. One expert's weights are in memory at a time, or a small one's
// for each thread.

#include "inference/blocks/blocks.h"

#include <cmath>

namespace ws {
namespace {

/// For each token, the experts that it goes to.
struct Routing {
    std::vector<int64_t> chosen;
    std::vector<float> weights;
    Array scores; ///< Tokens by experts
};

class Router {
public:
    explicit Router(const LayerSource& layer)
        : matrix_(layer.take("router")), choiceBias_(layer.takeIfDescribed("router.choice_bias")),
          inputScale_(layer.takeIfDescribed("router.input_scale")),
          expertScale_(layer.takeIfDescribed("router.expert_scale")), inputNorm_(layer.plainNorm()),
          experts_(layer.size("experts")), active_(layer.size("active_experts")),
          groups_(layer.holds("expert_groups") ? layer.size("expert_groups") : 1),
          activeGroups_(groups_ > 1 ? layer.size("active_groups") : 1), bySigmoid_(layer.holds("routes_by_sigmoid")),
          normalizes_(layer.holds("normalizes_routing")), scale_(layer.numberOr("routing_scale", 1)) {
        if (experts_ % groups_ != 0 || activeGroups_ > groups_ || active_ > experts_ / groups_ * activeGroups_ ||
            (groups_ > 1 && experts_ / groups_ < 2)) {
            refuse("its numbers of experts, of their groups and of those that a token uses do not fit together");
        }
    }

    int64_t experts() const { return experts_; }
    int64_t active() const { return active_; }

    Routing operator()(const Pass& pass, Array input) const {
        if (inputScale_) {
            input = inputNorm_(pass.session, input) * pass.vectorOf(inputScale_) *
                    (1 / std::sqrt(static_cast<double>(input.size(1))));
        }
        // Always in float32, since a small difference sends a token elsewhere.
        const Array logits = input.call("linear", {pass.session.matrixOf(matrix_), pass.session.biasOf(matrix_)});
        const Array scores = bySigmoid_ ? logits.call("sigmoid") : logits.call("softmax.int", {-1});
        // The logits keep their order where the scores round to one value.
        const Array ranks = choiceBias_ ? withinBestGroups(scores + pass.vectorOf(choiceBias_)) : logits;
        const Array chosen = ranks.callForPair("topk", {active_}).second;
        Array weights = scores.call("gather", {1, chosen});
        weights = normalizes_ ? weights / (weights.sum(1, true) + 1e-20) : weights;
        if (expertScale_) {
            weights = weights * pass.vectorOf(expertScale_).call("take", {chosen});
        }
        return {chosen.integers(), (weights * scale_).floats(), scores};
    }

private:
    /// A group counts as its two best experts.
    Array withinBestGroups(const Array& ranks) const {
        if (groups_ == 1) {
            return ranks;
        }
        const Array grouped = ranks.reshape({ranks.size(0), groups_, -1});
        const Array worth = grouped.callForPair("topk", {2}).first.sum(-1);
        const Array penalties = (worth.zeros(worth.shape()) + -HUGE_VAL)
                                    .call("scatter_.value", {1, worth.callForPair("topk", {activeGroups_}).second, 0});
        return (grouped + penalties.unsqueeze(-1)).reshape(ranks.shape());
    }

    Module matrix_;
    Module choiceBias_;
    Module inputScale_;
    Module expertScale_;
    Norm inputNorm_;
    int64_t experts_;
    int64_t active_;
    int64_t groups_;
    int64_t activeGroups_;
    bool bySigmoid_;
    bool normalizes_;
    double scale_;
};

/// One expert's tokens.
struct Assignment {
    int64_t expert = 0;
    std::vector<int64_t> rows;
    std::vector<float> inputWeights;
    std::vector<float> outputWeights;

    void add(int64_t row, float inputWeight, float outputWeight) {
        rows.push_back(row);
        inputWeights.push_back(inputWeight);
        outputWeights.push_back(outputWeight);
    }
};

class Experts {
public:
    explicit Experts(const LayerSource& layer)
        : layer_(layer.number), router_(layer), inputNorm_(layer.normIfDescribed("experts.input_norm")),
          weightsInputs_(layer.holds("weights_expert_inputs")) {
        if (layer.table.has("experts.down", layer.number)) {
            const FeedForward stack(layer, "experts");
            for (int64_t expert = 0; expert < router_.experts(); ++expert) {
                experts_.push_back(stack.ofSlice(expert));
            }
        }
        while (std::ssize(experts_) < router_.experts()) {
            experts_.emplace_back(layer, "experts", std::ssize(experts_));
        }
    }

    Array operator()(const Pass& pass, const Array& input) const {
        const Observer plain;
        const Observer& observer = pass.observer != nullptr ? *pass.observer : plain;
        const int64_t tokens = input.size(0) / observer.copies;
        const Routing routing = router_(pass, input.rows(0, tokens));
        std::vector<Assignment> assignments(experts_.size());
        for (size_t choice = 0; choice < routing.chosen.size(); ++choice) {
            const float weight = routing.weights[choice];
            assignments[static_cast<size_t>(routing.chosen[choice])].add(
                static_cast<int64_t>(choice) / router_.active(), weight, weightsInputs_ ? 1 : weight);
        }
        const Array source = normalized(inputNorm_, pass.session, input);
        Array output = input.zeros(input.shape());
        for (int64_t expert = 0; Assignment & own : assignments) {
            own.expert = expert++;
            fillUp(own, routing.scores.select(1, own.expert), std::min(observer.leastExpertTokens, tokens));
            const size_t count = own.rows.size();
            for (size_t index = 0; index < count * static_cast<size_t>(observer.copies - 1); ++index) {
                own.add(own.rows[index] + tokens, own.inputWeights[index], own.outputWeights[index]);
            }
        }
        std::erase_if(assignments, [](const Assignment& own) { return own.rows.empty(); });
        // Outputs are added in the experts' order, whichever thread is done first.
        std::vector<Array> outputs(assignments.size());
        std::mutex mutex;
        size_t added = 0;
        const auto run = [&](int64_t index) {
            const Array own = weightedOutputs(pass, assignments[static_cast<size_t>(index)], source);
            const std::scoped_lock lock(mutex);
            for (outputs[static_cast<size_t>(index)] = own; added < outputs.size() && outputs[added]; ++added) {
                output.call("index_add_",
                            {0, Array::of(assignments[added].rows).beside(output), std::exchange(outputs[added], {})});
            }
        };
        constexpr int64_t mostWeightsForOneThread = int64_t{1} << 23;
        const Module& down = experts_.front().down;
        if (!observer.project && !observer.seeExpert && down.inputs() * down.outputs() <= mostWeightsForOneThread) {
            pass.session.forEach(std::ssize(assignments), run);
        } else {
            for (int64_t index = 0; index < std::ssize(assignments); ++index) {
                run(index);
            }
        }
        return output;
    }

private:
    static void fillUp(Assignment& own, const Array& scores, int64_t least) {
        if (std::ssize(own.rows) >= least) {
            return;
        }
        const std::set<int64_t> routed(own.rows.begin(), own.rows.end());
        const auto [best, places] = scores.callForPair("topk", {least});
        const std::vector<float> values = best.floats();
        const std::vector<int64_t> rows = places.integers();
        for (size_t index = 0; index < rows.size() && std::ssize(own.rows) < least; ++index) {
            if (!routed.contains(rows[index])) {
                own.add(rows[index], values[index], 0);
            }
        }
    }

    Array weightedOutputs(const Pass& pass, const Assignment& own, const Array& source) const {
        Array inputs = source.take(0, Array::of(own.rows));
        if (weightsInputs_) {
            inputs = inputs * Array::of(own.inputWeights).beside(source).unsqueeze(1);
        }
        const Array outputs = experts_[static_cast<size_t>(own.expert)](pass, inputs);
        const Array weights = Array::of(own.outputWeights).beside(source);
        if (pass.observer != nullptr && pass.observer->seeExpert) {
            pass.observer->seeExpert({layer_, own.expert, weights, outputs});
        }
        pass.session.releaseWeights();
        return outputs.call("mul_.Tensor", {weights.unsqueeze(1)});
    }

    int64_t layer_;
    Router router_;
    std::optional<Norm> inputNorm_;
    bool weightsInputs_;
    std::vector<FeedForward> experts_;
};

} // namespace

BlockFunction expertsBlock(const LayerSource& layer) {
    return Experts(layer);
}

} // namespace ws
