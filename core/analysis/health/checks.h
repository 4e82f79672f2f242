#pragma once

// Each check is a row of the table in health.cpp.

#include "analysis/health/health.h"
#include "analysis/statistics/statistics.h"

namespace ws::health {

/// A weight with values, and its statistics.
struct CheckedTensor {
    const Weight& weight;
    const Statistics& statistics;
};

/// A model, with the statistics of each weight that has values.
struct HealthContext {
    const Model& model;
    const std::vector<std::optional<Statistics>>& statistics;

    Finding findingAt(size_t weight, Severity severity, std::string message) const {
        return {severity, std::move(message), model.weights[weight].name, {}, weight};
    }
};

using Findings = std::vector<Finding>;

Findings findNonFinite(Job& job, const CheckedTensor& checked);
Findings findHalfOverflow(Job& job, const CheckedTensor& checked);
Findings findAllZero(Job& job, const CheckedTensor& checked);
Findings findDeadChannels(Job& job, const CheckedTensor& checked);
Findings findOutlierChannels(Job& job, const CheckedTensor& checked);

Findings findCode(Job& job, const HealthContext& context);
Findings findFaultsOfFiles(Job& job, const HealthContext& context);
Findings findBrokenOptimizer(Job& job, const HealthContext& context);
Findings findConfigMismatches(Job& job, const HealthContext& context);
Findings findTokenizerMisfit(Job& job, const HealthContext& context);
Findings findUntrainedAdapter(Job& job, const HealthContext& context);
Findings findDuplicates(Job& job, const HealthContext& context);
Findings findOddScales(Job& job, const HealthContext& context);

CheckReach reachOfValueChecks(Job& job, const Model& model);
CheckReach reachOfConfigCheck(Job& job, const Model& model);
CheckReach reachOfTokenizerCheck(Job& job, const Model& model);
CheckReach reachOfAdapterCheck(Job& job, const Model& model);

/// Of zip entries, and of downloads that are named by their SHA-256.
Findings findWrongChecksums(Job& job, const Container& container);

/// One of LoRA's two matrices that starts as zeros.
bool startsAsZeros(const std::string& name);

} // namespace ws::health
