#include "memory/variants.h"

namespace ws {
namespace {

/// Two doublings where the model allows them, and halvings for the rest.
std::vector<int64_t> contextsAround(const MemoryPlan& plan) {
    constexpr size_t count = 4;
    std::vector<int64_t> contexts{plan.context};
    while (contexts.size() < count - 1 && contexts.back() <= plan.attention.ownContext / 2) {
        contexts.push_back(2 * contexts.back());
    }
    while (contexts.size() < count && contexts.front() > 1) {
        contexts.insert(contexts.begin(), contexts.front() / 2);
    }
    return contexts;
}

} // namespace

std::vector<PlanVariant> variantsOf(const MemorySubject& subject, const MemoryPlan& plan) {
    std::vector<PlanVariant> variants;
    MemoryRequest request = plan.request;
    const auto add = [&](std::string label, bool isChosen) {
        variants.push_back({std::move(label), planMemory(subject, request).fullestRank(), isChosen});
    };
    if (const std::optional<TrainingRequest>& training = plan.request.training) {
        for (const Optimizer& optimizer : optimizers()) {
            TrainingRequest other = *training;
            other.optimizer = optimizer;
            request.training = other;
            add(std::string(optimizer.label), optimizer.name == training->optimizer.name);
        }
    } else if (plan.countsCache()) {
        for (const int64_t context : contextsAround(plan)) {
            request.context = context;
            add(countOf(context, "token"), context == plan.context);
        }
    }
    return variants;
}

std::vector<PlanVariant> savingsOf(const MemorySubject& subject, const MemoryPlan& plan) {
    std::vector<PlanVariant> variants;
    if (!plan.request.training) {
        return variants;
    }
    const TrainingRequest& chosen = *plan.request.training;
    const auto add = [&](std::string label, bool checkpoints, const Sharding& sharding) {
        TrainingRequest other = chosen;
        other.checkpoints = checkpoints;
        other.sharding = sharding;
        MemoryRequest request = plan.request;
        request.training = other;
        variants.push_back({std::move(label), planMemory(subject, request).fullestRank(),
                            checkpoints == chosen.checkpoints && sharding.name == chosen.sharding.name});
    };
    if (plan.countsActivations()) {
        add("Without checkpointing", false, chosen.sharding);
        add("With checkpointing", true, chosen.sharding);
    }
    for (const Sharding& sharding : shardings().first(chosen.dataDegree > 1 ? shardings().size() : 0)) {
        add(fmt::format("Sharding: {}", sharding.label), chosen.checkpoints, sharding);
    }
    return variants;
}

} // namespace ws
