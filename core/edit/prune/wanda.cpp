#include "edit/prune/wanda.h"

#include "edit/draft_calibration.h"
#include "edit/prune/by_score.h"
#include "edit/prune/estimate.h"
#include "inference/calibration/input_squares.h"

namespace ws {
namespace {

class WandaPruner final : public Pruner {
public:
    WandaPruner(std::shared_ptr<const InputSquares> inputs, size_t position, ScoreRule rule, PrunerPtr estimator)
        : Pruner(makeKey("wanda", inputs->key(), position)), inputs_(std::move(inputs)), position_(position),
          rule_(std::move(rule)), estimator_(std::move(estimator)) {}

    Reader apply(Job& job, const Reader& source, DType dtype) const override {
        return prunedByScore(job, rule_, inputs_->normsOf(job, position_), source, dtype);
    }

    /// As if all inputs were alike, since a slider cannot wait for the model to run.
    void thin(Job& job, Magnitudes& magnitudes) const override { estimator_->thin(job, magnitudes); }

private:
    std::shared_ptr<const InputSquares> inputs_;
    size_t position_;
    ScoreRule rule_;
    PrunerPtr estimator_;
};

ScoreRule ruleFor(const PruneStep& step, const Amount& amount, const Weight& weight, bool isTransposed) {
    const int64_t inputs = *(weight.values->shape().end() - (isTransposed ? 2 : 1));
    if (step.hasPattern()) {
        return {weight.values, isTransposed, step.pattern.group, step.pattern.group - step.pattern.kept};
    }
    // A fraction is rounded down, as the authors do.
    const auto* fraction = std::get_if<double>(&amount.value);
    return {weight.values, isTransposed, inputs,
            fraction != nullptr ? static_cast<int64_t>(static_cast<double>(inputs) * *fraction)
                                : amount.within(inputs, fmt::format("Each output of '{}'", weight.name), "weights")};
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
InputSquares::Edit pruningBy(const std::map<size_t, ScoreRule>& rules) {
    Key key = makeKey("wanda");
    for (const auto& [position, rule] : rules) {
        key = makeKey("rule", key, position, rule.group, rule.pruned);
    }
    return {key, [rules, key](size_t position, const TensorPtr& matrix, const InputSquares::Norms& norms) {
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

std::vector<PrunerPtr> wandaPruners(Draft& draft, const PruneStep& step, const std::vector<size_t>& chosen,
                                    const WeightAmounts& amounts) {
    const CalibrationPtr calibration = calibrationFor(draft, draft.model, step.calibration);
    const std::map<size_t, Module> matrices = layerMatrices(calibration->network());
    std::map<size_t, ScoreRule> rules;
    for (const size_t position : chosen) {
        const Weight& weight = draft.model.weights[position];
        rules[position] = ruleFor(step, amounts.at(position), weight, matrices.at(position).isTransposed);
    }
    const auto inputs =
        std::make_shared<const InputSquares>(calibration, std::set(chosen.begin(), chosen.end()), pruningBy(rules));
    std::vector<PrunerPtr> pruners(chosen.size());
    std::ranges::transform(chosen, pruners.begin(), [&](size_t position) {
        const ScoreRule& rule = rules[position];
        return std::make_shared<WandaPruner>(inputs, position, rule,
                                             estimatorFor(step, rule, draft.model.weights[position].name));
    });
    return pruners;
}

} // namespace ws
