#pragma once

#include "study/experiments/experiment.h"
#include "study/quality_text.h"

namespace ws {

/// Experiments on the same weights and data, with the same context and precision. No others are compared.
struct ExperimentComparison {
    std::vector<Experiment> experiments; ///< The oldest first. There is at least one.
    /// Whether no other is at least as small and as good, and better in one of the two.
    std::vector<bool> isBest{};
    bool isOfOtherWeights = false; ///< The files at the model's path have changed since

    const Baseline& original() const { return experiments.front().original; }
    int64_t originalBytes() const { return experiments.front().originalBytes; }
    std::string description(bool withDataName) const;
};

/// The one with the newest experiment comes first. `weightsHash` is the model's now.
std::vector<ExperimentComparison> compareExperiments(std::vector<Experiment> experiments,
                                                     const std::string& weightsHash);

/// The figure by which the best are found, and so the one to plot.
MainFigure rankingFigureOf(const Baseline& original);

/// One figure of every experiment, for a table.
struct ExperimentColumn {
    const char* title;
    std::function<double(const Experiment&)> number;
    std::function<std::string(const Experiment&)> text;
};

/// The size, and the figures of the model's task.
std::vector<ExperimentColumn> experimentColumns(const Baseline& original);

inline constexpr std::string_view meaningOfBest = "Best means that no other recipe is both as small and as good: by KL "
                                                  "divergence for a language model, and else by accuracy or cosine.";

} // namespace ws
