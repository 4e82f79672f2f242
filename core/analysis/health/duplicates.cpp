#include "analysis/health/checks.h"

#include "analysis/compare/difference.h"

namespace ws::health {

Findings findDuplicates(Job& job, const Ward& ward) {
    constexpr int64_t fewestElements = 8;
    // Only tensors with the same statistics are read again.
    std::map<Key, std::vector<size_t>> originals;
    Findings findings;
    for (size_t index = 0; index < ward.statistics.size(); ++index) {
        const std::optional<Statistics>& statistics = ward.statistics[index];
        const Weight& weight = ward.model.weights[index];
        // Masks repeat in every layer, and so do the constants that norms and biases start as.
        if (!statistics || !isParameter(weight.role) || statistics->finite < fewestElements ||
            statistics->min == statistics->max) {
            continue;
        }
        std::vector<size_t>& alike = originals[makeKey("alike", weight.values->shape(), statistics->min,
                                                       statistics->max, statistics->mean, statistics->deviation)];
        constexpr size_t mostCompared = 8;
        const auto compared = std::span(alike).first(std::min(alike.size(), mostCompared));
        const auto twin = std::ranges::find_if(compared, [&](size_t other) {
            return differenceOf(job, *ward.model.weights[other].values, *weight.values).unequal == 0;
        });
        if (twin == compared.end()) {
            alike.push_back(index);
            continue;
        }
        const Weight& original = ward.model.weights[*twin];
        const bool isTied = !weight.tiedTo.empty() || !original.tiedTo.empty();
        findings.push_back(
            ward.findingAt(index, isTied ? Severity::Info : Severity::Warning,
                           fmt::format("It is identical to {}{}, so {} are stored twice.", original.name,
                                       isTied ? " and tied to it" : "", formatBytes(weight.storedBytes()))));
    }
    return findings;
}

} // namespace ws::health
