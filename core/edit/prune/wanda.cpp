#include "edit/prune/wanda.h"

#include "edit/prune/by_score.h"
#include "edit/prune/estimate.h"
#include "inference/calibration.h"

namespace ws {
namespace {

class WandaPruner final : public Pruner {
public:
    WandaPruner(std::shared_ptr<const Calibration> calibration, size_t position, ScoreRule rule, PrunerPtr estimator)
        : Pruner(makeKey("wanda", calibration->key(), position)), calibration_(std::move(calibration)),
          position_(position), rule_(std::move(rule)), estimator_(std::move(estimator)) {}

    Reader apply(Job& job, const Reader& source, DType dtype) const override {
        return prunedByScore(job, rule_, calibration_->inputNorms(job, position_), source, dtype);
    }

    /// As if all inputs were alike, since a slider cannot wait for the model to run.
    void thin(Job& job, Magnitudes& magnitudes) const override { estimator_->thin(job, magnitudes); }

private:
    std::shared_ptr<const Calibration> calibration_;
    size_t position_;
    ScoreRule rule_;
    PrunerPtr estimator_;
};

ScoreRule ruleFor(const PruneStep& step, const Weight& weight, bool isTransposed) {
    const int64_t inputs = *(weight.values->shape().end() - (isTransposed ? 2 : 1));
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

PrunerPtr estimatorFor(const PruneStep& step, const ScoreRule& rule, const std::string& name) {
    if (step.hasPattern()) {
        return patternPruner(rule.matrix, rule.matrix->shape().size() - (rule.isTransposed ? 2 : 1), step.pattern.kept,
                             step.pattern.group);
    }
    const Amount amount{static_cast<double>(rule.pruned) / static_cast<double>(rule.group)};
    return magnitudePruner(std::make_shared<const PruningPool>(std::vector{rule.matrix}, amount, name), 0);
}

/// Prunes each layer before the next one is calibrated.
Calibration::Edit pruningBy(const std::map<size_t, ScoreRule>& rules) {
    Key key = makeKey("wanda");
    for (const auto& [position, rule] : rules) {
        key = makeKey("rule", key, position, rule.group, rule.pruned);
    }
    return {key, [rules, key](size_t position, const TensorPtr& matrix, const Calibration::Norms& norms) {
                const std::string_view bytes(reinterpret_cast<const char*>(norms->data()),
                                             norms->size() * sizeof(float));
                return makeTensor(matrix->dtype(), matrix->shape(),
                                  makeKey("calibrated", key, position, matrix->key(), bytes),
                                  [matrix, rule = rules.at(position), norms](Job& job) {
                                      return prunedByScore(job, rule, norms, matrix->prepare(job), matrix->dtype());
                                  });
            }};
}

} // namespace

std::vector<PrunerPtr> wandaPruners(Draft& draft, const PruneStep& step, const std::vector<size_t>& chosen) {
    Network network = networkOf(draft.job, draft.model);
    std::map<size_t, bool> matrices;
    for (const NetworkLayer& layer : network.layers) {
        for (const Module& module : layer.modules) {
            if (module.part.isMatrix()) {
                matrices.emplace(module.position, module.isTransposed);
            }
        }
    }
    std::map<size_t, ScoreRule> rules;
    for (const size_t position : chosen) {
        const Weight& weight = draft.model.weights[position];
        if (!matrices.contains(position)) {
            fail("Wanda takes only the linear weights within a model's layers, and '{}' is not one; skip it.",
                 weight.name);
        }
        rules[position] = ruleFor(step, weight, matrices[position]);
    }
    if (step.context.value_or(0) > network.context) {
        draft.warnings.push_back(
            fmt::format("Wanda's context is longer than the model's own {}.", countOf(network.context, "token")));
    }
    if (step.text.empty()) {
        draft.notes.emplace_back("Wanda is calibrated on the built-in text. A longer one like your data does better.");
    }
    const auto calibration = std::make_shared<const Calibration>(
        std::move(network), draft.model, readCalibrationText(step.text), step.context,
        std::set<size_t>(chosen.begin(), chosen.end()), pruningBy(rules));
    std::vector<PrunerPtr> pruners(chosen.size());
    std::ranges::transform(chosen, pruners.begin(), [&](size_t position) {
        const ScoreRule& rule = rules[position];
        return std::make_shared<WandaPruner>(calibration, position, rule,
                                             estimatorFor(step, rule, draft.model.weights[position].name));
    });
    return pruners;
}

} // namespace ws
