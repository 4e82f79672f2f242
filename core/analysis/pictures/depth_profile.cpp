#include "analysis/pictures/depth_profile.h"

#include <cmath>
#include <numeric>

namespace ws {
namespace {

KindGroup groupOf(Role role) {
    return role == Role::Linear || role == Role::Convolution ? KindGroup::Weights
           : role == Role::Norm                              ? KindGroup::Norms
           : role == Role::Bias                              ? KindGroup::Biases
                                                             : KindGroup::Others;
}

/// An average would hide the one expert with an outlier or a NaN.
double combined(Measure measure, const std::vector<double>& values) {
    const double sum = std::accumulate(values.begin(), values.end(), 0.0);
    switch (measure) {
    case Measure::Min:
        return std::ranges::min(values);
    case Measure::Max:
    case Measure::Largest:
        return std::ranges::max(values);
    case Measure::NonFinite:
        return sum;
    default:
        return sum / static_cast<double>(values.size());
    }
}

DepthLine lineOf(const WeightKind& kind, const Survey& survey, Measure measure) {
    DepthLine line{kind.label};
    for (auto member = kind.members.begin(); member != kind.members.end();) {
        const int64_t depth = member->depth;
        std::vector<double> values;
        std::vector<size_t> weights;
        const size_t first = member->weight;
        for (; member != kind.members.end() && member->depth == depth; ++member) {
            if (const std::optional<double> value = survey.valueOf(measure, member->weight)) {
                values.push_back(*value);
                weights.push_back(member->weight);
            }
        }
        const auto extreme =
            measure == Measure::Min ? std::ranges::min_element(values) : std::ranges::max_element(values);
        line.depths.push_back(static_cast<double>(depth));
        line.values.push_back(values.empty() ? NAN : combined(measure, values));
        line.weights.push_back(values.empty() ? first : weights[static_cast<size_t>(extreme - values.begin())]);
    }
    return line;
}

} // namespace

std::vector<DepthLine> depthLines(const std::vector<WeightKind>& kinds, KindGroup group, const Survey& survey,
                                  Measure measure) {
    constexpr size_t mostLines = 20;
    std::vector<const WeightKind*> chosen;
    for (const WeightKind& kind : kinds) {
        if (groupOf(kind.role) == group) {
            chosen.push_back(&kind);
        }
    }
    if (chosen.size() > mostLines) {
        std::ranges::stable_sort(chosen, std::greater(), [](const WeightKind* kind) { return kind->members.size(); });
        chosen.resize(mostLines);
    }
    std::vector<DepthLine> lines(chosen.size());
    std::ranges::transform(chosen, lines.begin(),
                           [&](const WeightKind* kind) { return lineOf(*kind, survey, measure); });
    return lines;
}

} // namespace ws
