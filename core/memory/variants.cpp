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
            request.training = TrainingRequest{optimizer, training->precision, training->lora};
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

} // namespace ws
