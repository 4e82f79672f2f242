#pragma once

#include "edit/evaluation_inputs.h"
#include "study/experiments/experiment_store.h"
#include "study/sweep.h"

namespace ws {

/// Keeps the finished evaluations of one model on one text or set of examples. A failure to keep one never fails the
/// evaluation: it becomes a warning.
class ExperimentRecorder {
public:
    /// `previewed` stands in for the recipes' own targets. The text or examples must outlive this.
    ExperimentRecorder(ModelPtr model, std::string_view text, RunSettings settings,
                       std::optional<Target> previewed = {});
    ExperimentRecorder(ModelPtr model, const Examples& examples, RunSettings settings,
                       std::optional<Target> previewed = {});

    /// Empty for a recipe without steps, and for no other side. It is returned even if it could not be written.
    std::optional<Experiment> keep(Job& job, const Recipe& recipe, const Evaluation& evaluation);
    std::optional<Experiment> keep(Job& job, const Recipe& recipe, const ExampleEvaluation& evaluation);
    /// For each report of a sweep's progress, so that a stopped sweep's points are kept too.
    void keepNewestPoint(Job& job, const Sweep& sweep);

    /// Empty if all were kept.
    const std::string& warning() const { return warning_; }

private:
    std::optional<Experiment> keep(Job& job, const Recipe& recipe, std::optional<Target> previewed,
                                   const Baseline& original, const std::optional<Damage>& edited, const RunReport& run);
    ExperimentData describeData(Job& job) const;
    std::vector<std::string> warningsOf(const Recipe& recipe, const RunReport& run) const;

    ModelPtr model_;
    std::string_view text_;
    const Examples* examples_ = nullptr;
    RunSettings settings_;
    std::optional<Target> previewed_;
    std::optional<ExperimentData> data_;
    size_t sweptPoints_ = 0;
    size_t seenWarnings_ = 0;   ///< Of a sweep
    size_t sharedWarnings_ = 0; ///< How many of those hold for every point
    std::string warning_;
};

/// Keeps a run of the window, unless its other side was a checkpoint. Returns the warning.
template <typename Sample, typename Result>
std::string keepExperiment(Job& job, const EvaluationInputs& inputs, const Sample& sample, const Result& result) {
    ExperimentRecorder recorder(inputs.model, sample, inputs.settings, inputs.target);
    recorder.keep(job, inputs.checkpoint ? Recipe() : inputs.recipe, result);
    return recorder.warning();
}

} // namespace ws
