#include "analysis/health/checks.h"

#include "analysis/compare/difference.h"

namespace ws::health {
namespace {

/// Opening a model compares only samples of tied tensors that are stored twice, so this compares all values.
void addBrokenTie(Job& job, const HealthContext& context, size_t index, Findings& findings) {
    const Weight& weight = context.model.weights[index];
    const auto owner = std::ranges::find(context.model.weights, weight.tiedTo, &Weight::id);
    if (owner == context.model.weights.end() || owner->values->key() == weight.values->key() ||
        owner->values->shape() != weight.values->shape() || !owner->values->whyUnreadable().empty()) {
        return;
    }
    if (const int64_t unequal = differenceOf(job, *owner->values, *weight.values).unequal; unequal > 0) {
        findings.push_back(context.findingAt(index, Severity::Warning,
                                             fmt::format("It is counted as tied to {}, but differs from it in {}. "
                                                         "transformers will keep both, and count {} more.",
                                                         owner->name, countOf(unequal, "value"),
                                                         countOf(weight.values->elements(), "parameter"))));
    }
}

/// Biases that are added into one sum get the same gradients, as in a residual block with a shortcut.
bool areBiasesOfOneBlock(const Weight& first, const Weight& second) {
    const auto liesBeside = [](const Weight& weight, const Weight& other) {
        const std::string block = moduleOf(moduleOf(weight.name));
        return !block.empty() && other.name.starts_with(block + ".");
    };
    return first.role == Role::Bias && second.role == Role::Bias &&
           (liesBeside(first, second) || liesBeside(second, first));
}

} // namespace

Findings findDuplicates(Job& job, const HealthContext& context) {
    constexpr int64_t fewestElements = 8;
    // Only tensors with the same statistics are read again.
    std::map<Key, std::vector<size_t>> originals;
    Findings findings;
    for (size_t index = 0; index < context.statistics.size(); ++index) {
        const std::optional<Statistics>& statistics = context.statistics[index];
        const Weight& weight = context.model.weights[index];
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
            return differenceOf(job, *context.model.weights[other].values, *weight.values).unequal == 0;
        });
        if (twin == compared.end()) {
            alike.push_back(index);
            if (!weight.tiedTo.empty()) {
                addBrokenTie(job, context, index, findings);
            }
            continue;
        }
        const Weight& original = context.model.weights[*twin];
        const bool isTied = !weight.tiedTo.empty() || !original.tiedTo.empty();
        findings.push_back(context.findingAt(
            index, isTied || areBiasesOfOneBlock(weight, original) ? Severity::Info : Severity::Warning,
            fmt::format("It is identical to {}{}, so {} are stored twice.", original.name,
                        isTied ? " and tied to it" : "", formatBytes(weight.storedBytes()))));
    }
    return findings;
}

} // namespace ws::health
