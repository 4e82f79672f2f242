#include "edit/prune/wanda.h"

#include "edit/prune/by_score.h"
#include "edit/prune/estimate.h"
#include "inference/evaluation/scoring.h"
#include "model/tokenizer_fit.h"
#include "tokenizer/texts.h"
#include "tokenizer/tokenizer_file.h"

namespace ws {
namespace {

/// The states of all of them are held at once. The authors use 262,144.
constexpr int64_t mostCalibrationTokens = 1 << 18;

using Norms = std::shared_ptr<const std::vector<float>>;

/// The norms of the chosen weights' inputs, found when first needed.
class Calibration {
public:
    Calibration(Network network, Model model, std::string text, std::optional<int64_t> context,
                std::map<size_t, ScoreRule> rules, const Key& key)
        : network_(std::move(network)), model_(std::move(model)), text_(std::move(text)), context_(context),
          rules_(std::move(rules)), key_(key) {}

    const ScoreRule& ruleOf(size_t position) const { return rules_.at(position); }

    Norms normsOf(Job& job, size_t position) const {
        // The cache serves the same recipe applied again, and this copy one export whose scans have pushed it out.
        std::shared_ptr<const Result> result = result_.load();
        if (!result) {
            result_ = result = job.cache().get(key_, [&] { return run(job); });
        }
        return result->norms.at(position);
    }

private:
    struct Result {
        std::map<size_t, Norms> norms;
        size_t bytes = 0;

        size_t heapBytes() const { return bytes; }
    };

    Norms normsFrom(const std::vector<double>& squares, size_t position) const {
        std::vector<float> norms(squares.size());
        std::ranges::transform(squares, norms.begin(), [](double sum) { return static_cast<float>(std::sqrt(sum)); });
        if (!std::ranges::all_of(norms, [](float norm) { return std::isfinite(norm); })) {
            fail("The inputs of '{}' hold NaN or infinity, so Wanda cannot score it; look for the cause with `check`.",
                 model_.weights[position].name);
        }
        return std::make_shared<const std::vector<float>>(std::move(norms));
    }

    Result run(Job& job) const {
        // A GGUF that was translated for transformers has left its tokenizer behind.
        const bool hasLeftIt = model_.container.format->isSelfContained && model_.container.properties.empty();
        const TokenizerPtr tokenizer =
            fittingTokenizer(job, hasLeftIt ? *openModel(job, model_.container.path) : model_);
        std::vector<TokenId> tokens = tokensToScore(job, *tokenizer, text_);
        tokens.resize(std::min<size_t>(tokens.size(), mostCalibrationTokens));
        job.beginStage("Starting LibTorch", 0);
        // On the CPU, so that the preview, the evaluation and the export mask the same entries.
        Session session(job, {{DeviceRequest::Kind::Cpu}});
        const int64_t context = std::min(contextFor(session, network_, context_), std::ssize(tokens));
        Runner runner(session, network_, context);
        job.beginStage("Calibrating", 2 * network_.sizes.layers * std::ssize(tokens));
        States states = runner.embed(tokens, context);
        Result result;
        for (auto layer = network_.layers.begin(); result.norms.size() < rules_.size(); ++layer) {
            InputSquares squares;
            States unpruned = states;
            runner.run(*layer, unpruned, &squares);
            NetworkLayer pruned = *layer;
            for (size_t slot = 0; slot < pruned.parts.size(); ++slot) {
                NetworkPart& part = pruned.parts[slot];
                const auto rule = part.weight ? rules_.find(part.positions.front()) : rules_.end();
                if (rule != rules_.end()) {
                    const Norms norms = result.norms[rule->first] = normsFrom(squares[slot], rule->first);
                    result.bytes += norms->size() * sizeof(float);
                    part.weight = makeTensor(
                        part.weight->dtype(), part.weight->shape(), makeKey("calibrated", key_, rule->first),
                        [source = part.weight, rule, norms](Job& own) {
                            return prunedByScore(own, rule->second, norms, source->prepare(own), source->dtype());
                        });
                }
            }
            runner.run(pruned, states);
        }
        return result;
    }

    Network network_;
    Model model_;
    std::string text_;
    std::optional<int64_t> context_;
    std::map<size_t, ScoreRule> rules_;
    Key key_;
    mutable std::atomic<std::shared_ptr<const Result>> result_;
};

class WandaPruner final : public Pruner {
public:
    WandaPruner(std::shared_ptr<const Calibration> calibration, const Key& key, size_t position, PrunerPtr likeness)
        : Pruner(makeKey("wanda", key, position)), calibration_(std::move(calibration)), position_(position),
          likeness_(std::move(likeness)) {}

    Reader apply(Job& job, const Reader& source, DType dtype) const override {
        return prunedByScore(job, calibration_->ruleOf(position_), calibration_->normsOf(job, position_), source,
                             dtype);
    }

    /// As if all inputs were alike, since a slider cannot wait for the model to run.
    void thin(Job& job, Magnitudes& magnitudes) const override { likeness_->thin(job, magnitudes); }

private:
    std::shared_ptr<const Calibration> calibration_;
    size_t position_;
    PrunerPtr likeness_;
};

ScoreRule ruleFor(const PruneStep& step, const Weight& weight, bool isTransposed) {
    const int64_t inputs = weight.values->shape()[isTransposed ? 0 : 1];
    if (step.hasPattern()) {
        return {weight.values, isTransposed, step.pattern.group, step.pattern.group - step.pattern.kept};
    }
    // A fraction is rounded down, as the authors do.
    const auto* fraction = std::get_if<double>(&step.amount.value);
    return {weight.values, isTransposed, inputs,
            fraction != nullptr
                ? static_cast<int64_t>(static_cast<double>(inputs) * *fraction)
                : step.amount.within(inputs, fmt::format("Each output of '{}'", weight.name), "weights")};
}

PrunerPtr likenessOf(const PruneStep& step, const ScoreRule& rule, const std::string& name) {
    if (step.hasPattern()) {
        return patternPruner(rule.matrix, rule.isTransposed ? 0 : 1, step.pattern.kept, step.pattern.group);
    }
    const Amount amount{static_cast<double>(rule.pruned) / static_cast<double>(rule.group)};
    return magnitudePruner(std::make_shared<const PruningPool>(std::vector{rule.matrix}, amount, name), 0);
}

} // namespace

std::string calibrationTextOf(const PruneStep& step) {
    return step.text.empty() ? std::string(builtInCalibrationText()) : readProse(step.text);
}

std::vector<PrunerPtr> wandaPruners(Draft& draft, const PruneStep& step, const std::vector<size_t>& chosen) {
    Network network = networkOf(draft.job, draft.model);
    std::map<size_t, bool> matrices;
    for (const NetworkLayer& layer : network.layers) {
        for (const NetworkPart& part : layer.parts) {
            if (part.weight && part.weight->shape().size() == 2) {
                matrices.emplace(part.positions.front(), part.isTransposed);
            }
        }
    }
    std::string text = calibrationTextOf(step);
    Key key = makeKey("calibration", network.key, tokenizerKey(draft.model.container), text, step.context.value_or(0));
    std::map<size_t, ScoreRule> rules;
    for (const size_t position : chosen) {
        const Weight& weight = draft.model.weights[position];
        if (!matrices.contains(position)) {
            fail("Wanda takes only the linear weights within a model's layers, and '{}' is not one; skip it.",
                 weight.name);
        }
        const ScoreRule& rule = rules[position] = ruleFor(step, weight, matrices[position]);
        key = makeKey("rule", key, position, rule.group, rule.pruned);
    }
    if (step.context.value_or(0) > network.sizes.context) {
        draft.warnings.push_back(
            fmt::format("Wanda's context is longer than the model's own {}.", countOf(network.sizes.context, "token")));
    }
    if (step.text.empty()) {
        draft.notes.emplace_back("Wanda is calibrated on a short built-in text. A longer one of your own does better.");
    }
    const auto calibration =
        std::make_shared<const Calibration>(std::move(network), draft.model, std::move(text), step.context, rules, key);
    std::vector<PrunerPtr> pruners(chosen.size());
    std::ranges::transform(chosen, pruners.begin(), [&](size_t position) {
        return std::make_shared<WandaPruner>(calibration, key, position,
                                             likenessOf(step, rules[position], draft.model.weights[position].name));
    });
    return pruners;
}

} // namespace ws
