#pragma once

// A training run is a folder of checkpoints named "checkpoint-<step>".

#include "analysis/compare/difference.h"
#include "analysis/statistics/measure.h"

namespace ws {

struct RunStep {
    int64_t step;
    fs::path path;
};

/// The checkpoints in the folder `path`, or beside it if it is one of them or a file in one. In order, and perhaps
/// none.
std::vector<RunStep> findRunSteps(const fs::path& path);

/// The last checkpoint of a run that has no weights of its own, and else `path`.
fs::path modelOrLastStep(const fs::path& path);

struct RunHistory {
    struct Point {
        Statistics statistics;
        std::optional<Difference> sinceLast{}; ///< From the checkpoint before
    };

    /// A point for each step, where the tensor is there.
    struct Track {
        std::string name;
        std::vector<std::optional<Point>> points;
    };

    std::vector<RunStep> steps;
    Track whole;                       ///< All the parameters together
    std::vector<Track> tensors;        ///< The parameters, by name
    std::vector<std::string> problems; ///< Checkpoints that could not be read, which have no points

    /// The first step with NaN or Inf, or with a change far above those before it.
    struct Divergence {
        size_t step;
        size_t tensor; ///< The tensor that is affected most
        std::string description;
    };
    std::optional<Divergence> divergence() const;
    std::string summary() const;
};

/// What can be followed over the steps: the change from each checkpoint to the next, and the measures of a file.
struct RunMeasure {
    std::string_view key;
    std::string_view shortName;
    std::string_view name;
    MeasureInfo::Unit unit;
    std::function<std::optional<double>(const std::optional<RunHistory::Point>&)> of;
};
const std::vector<RunMeasure>& runMeasures();

/// Holds two checkpoints open at a time.
RunHistory historyOf(Job& job, std::vector<RunStep> steps);

} // namespace ws
