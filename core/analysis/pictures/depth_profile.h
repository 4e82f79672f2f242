#pragma once

#include "analysis/statistics/measure.h"
#include "model/depth.h"

namespace ws {

/// Kinds whose values are of one scale, and so can share a plot.
enum class KindGroup : uint8_t { Weights, Norms, Biases, Others };

struct DepthLine {
    std::string label;
    std::vector<double> depths{};
    std::vector<double> values{};  ///< Over all of a layer's experts. NaN where none is known.
    std::vector<size_t> weights{}; ///< The one with the extreme value at each depth
};

/// A line for each kind in the group, up to the 20 that most layers have.
std::vector<DepthLine> depthLines(const std::vector<WeightKind>& kinds, KindGroup group, const Survey& survey,
                                  Measure measure);

} // namespace ws
