#pragma once

// The same plan with its costliest choice made otherwise.

#include "memory/memory_plan.h"

namespace ws {

struct PlanVariant {
    std::string label;
    MemoryUse rank; ///< The fullest
    bool isChosen;
};

/// For each optimizer in training, and else for contexts around the plan's own. Empty where no cache is counted.
std::vector<PlanVariant> variantsOf(const MemorySubject& subject, const MemoryPlan& plan);

/// In training: with and without checkpointing, and over several data-parallel ranks with each sharding.
std::vector<PlanVariant> savingsOf(const MemorySubject& subject, const MemoryPlan& plan);

} // namespace ws
