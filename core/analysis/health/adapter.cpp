#include "analysis/health/checks.h"

namespace ws::health {

bool startsAsZeros(const std::string& name) {
    return (contains("." + name, ".lora_B") && lastPart(name) != "bias") || contains(name, ".lora_embedding_A") ||
           contains(name, ".lora_up.");
}

Findings findUntrainedAdapter(Job& /*job*/, const HealthContext& context) {
    Findings findings;
    size_t matrices = 0;
    for (size_t index = 0; index < context.statistics.size(); ++index) {
        const std::optional<Statistics>& statistics = context.statistics[index];
        const Weight& weight = context.model.weights[index];
        if (statistics && statistics->elements() > 0 && isParameter(weight.role) && startsAsZeros(weight.name)) {
            ++matrices;
            if (statistics->zeros == statistics->elements()) {
                findings.push_back(
                    context.findingAt(index, Severity::Warning,
                                      "It is all zero, as it starts: this module of the adapter never trained."));
            }
        }
    }
    if (matrices > 0 && findings.size() == matrices) {
        findings.erase(findings.begin() + 1, findings.end());
        findings[0].severity = Severity::Error;
        findings[0].message = "The adapter never trained: every lora_B is all zero, so it changes nothing.";
    }
    return findings;
}

CheckReach reachOfAdapterCheck(Job& job, const Model& model) {
    return std::ranges::any_of(model.weights, startsAsZeros, &Weight::name) ? reachOfValueChecks(job, model)
           : model.isAdapter ? CheckReach{CheckReach::Kind::Nothing, "the adapter has none of LoRA's matrices"}
                             : CheckReach{CheckReach::Kind::NotApplicable, "it is not an adapter"};
}

} // namespace ws::health
