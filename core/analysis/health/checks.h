#pragma once

// Each check is a row of the table in health.cpp.

#include "analysis/health/health.h"
#include "analysis/statistics.h"

namespace ws::health {

/// A weight with values, and its statistics.
struct Patient {
    const Weight& weight;
    const Statistics& statistics;
};

/// A model, with the statistics of each weight that has values.
struct Ward {
    const Model& model;
    const std::vector<std::optional<Statistics>>& statistics;

    Finding findingAt(size_t weight, Severity severity, std::string message) const {
        return {severity, std::move(message), model.weights[weight].name, {}, weight};
    }
};

using Findings = std::vector<Finding>;

Findings findNonFinite(Job& job, const Patient& patient);
Findings findHalfOverflow(Job& job, const Patient& patient);
Findings findAllZero(Job& job, const Patient& patient);
Findings findDeadChannels(Job& job, const Patient& patient);
Findings findOutlierChannels(Job& job, const Patient& patient);

Findings findCode(Job& job, const Ward& ward);
Findings findFaultsOfFiles(Job& job, const Ward& ward);
Findings findBrokenOptimizer(Job& job, const Ward& ward);
Findings findConfigMismatches(Job& job, const Ward& ward);
Findings findTokenizerMisfit(Job& job, const Ward& ward);
Findings findUntrainedAdapter(Job& job, const Ward& ward);
Findings findDuplicates(Job& job, const Ward& ward);

/// One of LoRA's two matrices that starts as zeros.
bool startsAsZeros(const std::string& name);

} // namespace ws::health
