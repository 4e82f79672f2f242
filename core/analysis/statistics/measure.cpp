#include "analysis/statistics/measure.h"

#include <cmath>

namespace ws {
namespace {

using Value = std::optional<double>;
using Unit = MeasureInfo::Unit;

template <auto Moment>
Value moment(const Statistics& statistics, const Change* /*change*/) {
    return statistics.finite > 0 ? Value(std::invoke(Moment, statistics)) : std::nullopt;
}

Value share(int64_t part, int64_t whole) {
    return whole > 0 ? Value(static_cast<double>(part) / static_cast<double>(whole)) : std::nullopt;
}

Value zeros(const Statistics& statistics, const Change* /*change*/) {
    return share(statistics.zeros, statistics.elements());
}

Value nonFinite(const Statistics& statistics, const Change* /*change*/) {
    return static_cast<double>(statistics.nans + statistics.infinities);
}

Value sparsity(const Statistics& statistics, const Change* change) {
    return change != nullptr ? share(change->zeros, change->elements) : zeros(statistics, change);
}

Value error(const Statistics& statistics, const Change* change) {
    const double norm = statistics.rootMeanSquare() * std::sqrt(static_cast<double>(statistics.finite));
    return change != nullptr && norm > 0 ? Value(std::sqrt(change->squaredError) / norm) : std::nullopt;
}

constexpr std::array table{
    MeasureInfo{Measure::Min, "min", "Min", "Minimum", Unit::Value, false, moment<&Statistics::min>},
    MeasureInfo{Measure::Max, "max", "Max", "Maximum", Unit::Value, false, moment<&Statistics::max>},
    MeasureInfo{Measure::Mean, "mean", "Mean", "Mean", Unit::Value, false, moment<&Statistics::mean>},
    MeasureInfo{Measure::Deviation, "std", "Std", "Standard deviation", Unit::Value, false,
                moment<&Statistics::deviation>},
    MeasureInfo{Measure::RootMeanSquare, "rms", "RMS", "Root mean square", Unit::Value, false,
                moment<&Statistics::rootMeanSquare>},
    MeasureInfo{Measure::Largest, "max_abs", "Max |x|", "Largest magnitude", Unit::Value, false,
                moment<&Statistics::largestMagnitude>},
    MeasureInfo{Measure::Zeros, "zeros", "Zeros", "Share of zeros", Unit::Share, false, zeros},
    MeasureInfo{Measure::NonFinite, "non_finite", "NaN, Inf", "NaN and Inf", Unit::Count, false, nonFinite},
    MeasureInfo{Measure::Sparsity, "zeros_after", "Zeros after", "Zeros after the recipe", Unit::Share, true, sparsity},
    MeasureInfo{Measure::Error, "relative_error", "Error", "Relative error of the recipe", Unit::Share, true, error},
};

} // namespace

std::span<const MeasureInfo> measures() {
    return table;
}

const MeasureInfo& infoOf(Measure measure) {
    return table[static_cast<size_t>(measure)];
}

std::string formatMeasure(double value, Unit unit) {
    if (unit == Unit::Value) {
        return fmt::format("{:.4g}", value);
    }
    if (unit == Unit::Count) {
        return formatCount(std::llround(value));
    }
    const double percent = 100 * value;
    if (value == 0 || value == 1) {
        return fmt::format("{:.0f}%", percent);
    }
    return percent >= 99.95 && percent < 100 ? ">99.9%"
           : percent >= 1 && percent < 1e6   ? fmt::format("{:.1f}%", percent)
                                             : fmt::format("{:.2g}%", percent);
}

std::optional<double> Survey::valueOf(Measure measure, size_t weight) const {
    const Statistics* statistics = scan->find(weight);
    if (statistics == nullptr) {
        return std::nullopt;
    }
    const std::optional<Change> change = changes ? (*changes)[weight] : std::nullopt;
    return infoOf(measure).of(*statistics, change ? &*change : nullptr);
}

} // namespace ws
