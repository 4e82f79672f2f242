#pragma once

#include "analysis/statistics/change.h"
#include "analysis/statistics/scan.h"

#include <span>

namespace ws {

/// A number that describes a tensor, to sort, colour or plot by.
enum class Measure : uint8_t { Min, Max, Mean, Deviation, RootMeanSquare, Largest, Zeros, NonFinite, Sparsity, Error };

/// One row of the table of measures.
struct MeasureInfo {
    enum class Unit : uint8_t { Value, Share, Count };

    Measure id;
    std::string_view key; ///< On the command line and in CSV
    std::string_view shortName;
    std::string_view name;
    Unit unit;
    bool followsRecipe; ///< The others describe the file
    /// `change` is null for a tensor that is not edited.
    std::optional<double> (*of)(const Statistics& statistics, const Change* change);
};

std::span<const MeasureInfo> measures();
const MeasureInfo& infoOf(Measure measure);

/// To four digits, or as a percentage or a count.
std::string formatMeasure(double value, MeasureInfo::Unit unit);

/// What is known so far of a model's weights. Copies are cheap, and safe on any thread.
struct Survey {
    ModelPtr model;
    std::shared_ptr<const ModelScan> scan;
    /// What the recipe does to each weight. Null until that is measured.
    std::shared_ptr<const std::vector<std::optional<Change>>> changes{};

    std::optional<double> valueOf(Measure measure, size_t weight) const;
};

} // namespace ws
