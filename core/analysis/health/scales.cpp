#include "analysis/health/checks.h"

#include "analysis/statistics/norms.h"

namespace ws::health {
namespace {

/// A tensor's root mean square, by its position.
using Scales = std::map<size_t, double>;

bool hasTellingScale(const Weight& weight, const Statistics& statistics) {
    constexpr int64_t fewestValues = 16;
    // Biases start at zero, and so does half of a LoRA, so any ratio among them is usual.
    return isParameter(weight.role) && weight.role != Role::Bias && weight.role != Role::Other &&
           isFloat(weight.values->dtype()) && !startsAsZeros(weight.name) && statistics.finite >= fewestValues &&
           statistics.rootMeanSquare() > 0;
}

double medianScale(const Scales& scales) {
    std::vector<double> values;
    values.reserve(scales.size());
    for (const auto& [index, scale] : scales) {
        values.push_back(scale);
    }
    return values.empty() ? 0 : medianOf(values);
}

std::string oddScaleText(double scale, double median, const std::string& peers) {
    return fmt::format("Its RMS of {:.3g} is {:.0f} times {} than the median of {}.", scale,
                       std::max(scale / median, median / scale), scale > median ? "larger" : "smaller", peers);
}

} // namespace

Findings findOddScales(Job& /*job*/, const HealthContext& context) {
    constexpr size_t fewestSiblings = 3;
    std::map<std::string, Scales> byName;
    std::map<bool, Scales> byBeingNorm;
    for (size_t index = 0; index < context.statistics.size(); ++index) {
        const Weight& weight = context.model.weights[index];
        if (const auto& statistics = context.statistics[index]; statistics && hasTellingScale(weight, *statistics)) {
            byName[withoutNumbers(weight.name)][index] = byBeingNorm[weight.role == Role::Norm][index] =
                statistics->rootMeanSquare();
        }
    }
    const std::array ofAll{medianScale(byBeingNorm[false]), medianScale(byBeingNorm[true])};
    std::map<size_t, Finding> found;
    for (const auto& [name, siblings] : byName) {
        const Role role = context.model.weights[siblings.begin()->first].role;
        const bool isNorm = role == Role::Norm;
        const bool hasSiblings = siblings.size() >= fewestSiblings;
        const double median = hasSiblings ? medianScale(siblings) : ofAll[isNorm ? 1 : 0];
        // One linear layer's scale differs far less from layer to layer than any other's.
        const double limit = hasSiblings && role == Role::Linear ? 30 : 200;
        const char* kind = isNorm ? "the model's norms" : "the model's matrices";
        const std::string peers = hasSiblings ? name : kind;
        for (const auto& [index, scale] : siblings) {
            // Some norms start at zero, and stay near it.
            const double ratio = scale > median || isNorm ? scale / median : median / scale;
            if (ratio > limit && byBeingNorm[isNorm].size() >= fewestSiblings) {
                found.emplace(index, context.findingAt(index, Severity::Warning, oddScaleText(scale, median, peers)));
            }
        }
    }
    Findings findings;
    findings.reserve(found.size());
    for (auto& [index, finding] : found) {
        findings.push_back(std::move(finding));
    }
    return findings;
}

} // namespace ws::health
