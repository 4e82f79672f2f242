#include "export/forecast.h"

#include "analysis/statistics/samples.h"
#include "edit/prune/estimate.h"

#include <cmath>

namespace ws {
namespace {

bool isAltered(const Weight& weight) {
    return !weight.isDropped && weight.values->key() != weight.reference->key();
}

bool isCountable(const Weight& weight) {
    return !isAltered(weight) || isOnlyPruned(*weight.values, *weight.reference);
}

} // namespace

std::optional<Outcome> estimateOutcome(Job& job, const Model& source, const Model& edited) {
    if (std::ranges::none_of(edited.weights, isAltered)) {
        return std::nullopt;
    }
    std::vector<std::optional<Change>> changes(edited.weights.size());
    std::vector<const Weight*> toSample;
    job.beginStage("Counting the values", std::ssize(changes));
    for (size_t index = 0; index < changes.size(); ++index, job.advance(1)) {
        if (const Weight& weight = edited.weights[index]; !isCountable(weight)) {
            toSample.push_back(&weight);
        } else if (isAltered(weight)) {
            changes[index] = estimateChange(job, *weight.values, *weight.reference);
        }
    }
    const std::vector<Change> sampled = sampleChanges(job, toSample);
    for (size_t slot = 0; slot < sampled.size(); ++slot) {
        changes[static_cast<size_t>(toSample[slot] - edited.weights.data())] = sampled[slot];
    }
    Outcome outcome = summarize(source, edited, changes);
    outcome.isEstimate = true;
    return outcome;
}

std::optional<size_t> lastPruningStep(const Recipe& recipe) {
    for (size_t position = recipe.steps.size(); position-- > 0;) {
        const auto* step = std::get_if<PruneStep>(&recipe.steps[position].edit);
        if (step != nullptr && recipe.steps[position].enabled && !step->hasPattern()) {
            return position;
        }
    }
    return std::nullopt;
}

Recipe curveRecipeOf(Recipe recipe) {
    const std::optional<size_t> position = lastPruningStep(recipe);
    if (!position) {
        return {};
    }
    recipe.steps.resize(*position + 1);
    std::get<PruneStep>(recipe.steps.back().edit).amount = {};
    recipe.keepsMasks = false;
    return recipe;
}

PruningCurve estimateCurve(Job& job, const Model& source, Recipe curveRecipe) {
    constexpr int intervals = 20;
    PruningCurve curve;
    for (int point = 0; point <= intervals && !curveRecipe.steps.empty(); ++point) {
        job.throwIfCancelled();
        const double amount = static_cast<double>(point) / intervals;
        std::get<PruneStep>(curveRecipe.steps.back().edit).amount = {amount};
        const Model edited = applyRecipe(job, source, curveRecipe, cpuBackend()).model;
        const std::optional<Outcome> outcome =
            std::ranges::all_of(edited.weights, isCountable) ? estimateOutcome(job, source, edited) : std::nullopt;
        if (!outcome) {
            break;
        }
        double squares = 0;
        for (const Weight& weight : edited.weights) {
            squares +=
                isAltered(weight) && weight.tiedTo.empty() ? estimateMagnitudes(job, *weight.reference)->squares() : 0;
        }
        curve.amounts.push_back(amount);
        curve.errors.push_back(squares > 0 ? std::sqrt(outcome->alteredTotal.squaredError / squares) : 0);
    }
    return curve;
}

} // namespace ws
