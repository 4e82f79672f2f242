#include "analysis/depth_profile.h"

#include <cmath>

namespace ws {
namespace {

KindGroup groupOf(Role role) {
    return role == Role::Linear || role == Role::Convolution ? KindGroup::Weights
           : role == Role::Norm                              ? KindGroup::Norms
           : role == Role::Bias                              ? KindGroup::Biases
                                                             : KindGroup::Others;
}

DepthLine lineOf(const WeightKind& kind, const Survey& survey, Measure measure) {
    DepthLine line{kind.label};
    for (auto member = kind.members.begin(); member != kind.members.end();) {
        const int64_t depth = member->depth;
        size_t highest = member->weight;
        double sum = 0;
        double known = 0;
        for (; member != kind.members.end() && member->depth == depth; ++member) {
            if (const std::optional<double> value = survey.valueOf(measure, member->weight)) {
                highest = value > survey.valueOf(measure, highest) ? member->weight : highest;
                sum += *value;
                ++known;
            }
        }
        line.depths.push_back(static_cast<double>(depth));
        line.values.push_back(known > 0 ? sum / known : NAN);
        line.weights.push_back(highest);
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
