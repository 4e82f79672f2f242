#include "analysis/health/checks.h"

#include "analysis/statistics/reading.h"

#include <numeric>
#include <set>

namespace ws {
namespace {

using namespace health;

struct Check {
    std::string_view name;
    std::string_view title;
    Findings (*ofWeight)(Job&, const CheckedTensor&);
    Findings (*ofModel)(Job&, const HealthContext&);
    CheckReach (*reach)(Job&, const Model&) = reachOfValueChecks;
};

constexpr std::array checks{
    Check{"pickle", "Pickles that would run code", nullptr, findCode, nullptr},
    Check{"file", "Damaged or unreadable files", nullptr, findFaultsOfFiles, nullptr},
    Check{"non-finite", "NaN and Inf", findNonFinite, findBrokenOptimizer},
    Check{"config", "Shapes against the config", nullptr, findConfigMismatches, reachOfConfigCheck},
    Check{"tokenizer", "The tokenizer's fit", nullptr, findTokenizerMisfit, reachOfTokenizerCheck},
    Check{"untrained-adapter", "An adapter that never trained", nullptr, findUntrainedAdapter, reachOfAdapterCheck},
    Check{"fp16-overflow", "Values beyond fp16", findHalfOverflow, nullptr},
    Check{"all-zero", "All-zero tensors", findAllZero, nullptr},
    Check{"scale", "Scale against similar tensors", nullptr, findOddScales},
    Check{"duplicate", "Tensors stored twice", nullptr, findDuplicates},
    Check{"dead-channels", "Dead rows and channels", findDeadChannels, nullptr},
    Check{"outlier-channels", "Outlier channels", findOutlierChannels, nullptr},
};

void append(Findings found, const Check& check, Findings& all) {
    for (Finding& finding : found) {
        finding.check = finding.check.empty() ? check.name : finding.check;
        all.push_back(std::move(finding));
    }
}

/// All checks of a weight run together, while its bytes are still in the page cache.
Findings checkWeight(Job& job, const Model& model, size_t index, std::optional<Statistics>& statistics) {
    const Weight& weight = model.weights[index];
    const Weight* owner = weight.tiedTo.empty() ? nullptr : model.find(weight.tiedTo);
    if (!weight.values->whyUnreadable().empty() || (owner != nullptr && owner->values->key() == weight.values->key())) {
        return {};
    }
    Findings findings;
    try {
        const CheckedTensor checked{weight, statistics.emplace(statisticsOf(job, *weight.values))};
        for (const Check& check : checks) {
            append(check.ofWeight != nullptr ? check.ofWeight(job, checked) : Findings(), check, findings);
        }
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& error) {
        findings.push_back({.severity = Severity::Error, .message = error.what(), .check = "file"});
    }
    for (Finding& finding : findings) {
        finding.tensor = weight.name;
        finding.weight = index;
    }
    return findings;
}

} // namespace

std::string_view severityName(Severity severity) {
    return severity == Severity::Error ? "error" : severity == Severity::Warning ? "warning" : "info";
}

std::string_view CheckReach::name() const {
    return std::array{"ran", "partial", "not_run", "not_applicable"}[static_cast<size_t>(kind)];
}

std::string CheckResult::omission() const {
    return reach.kind == CheckReach::Kind::All
               ? ""
               : fmt::format("{}: {} checked, since {}.", title,
                             reach.kind == CheckReach::Kind::Part ? "not fully" : "not", reach.reason);
}

std::vector<CheckResult> resultsOf(Job& job, const Model& model, const std::vector<Finding>& findings) {
    std::vector<CheckResult> results;
    for (const Check& check : checks) {
        CheckResult& result = results.emplace_back(CheckResult{check.name, check.title});
        result.reach = check.reach != nullptr ? check.reach(job, model) : CheckReach();
        for (const Finding& finding : findings) {
            if (finding.check == check.name) {
                ++result.findings;
                result.gravest = std::min(result.gravest, finding.severity);
            }
        }
    }
    return results;
}

std::vector<Finding> checkHealth(Job& job, const Model& model) {
    std::vector<int64_t> sizes(model.weights.size());
    std::ranges::transform(model.weights, sizes.begin(),
                           [](const Weight& weight) { return weight.values->elements(); });
    job.beginStage("Checking the values", std::accumulate(sizes.begin(), sizes.end(), int64_t{0}));
    std::vector<std::optional<Statistics>> statistics(sizes.size());
    std::vector<Findings> byWeight(sizes.size());
    forEachTensor(job, sizes,
                  [&](size_t index) { byWeight[index] = checkWeight(job, model, index, statistics[index]); });

    Findings findings;
    for (Findings& found : byWeight) {
        std::ranges::move(found, std::back_inserter(findings));
    }
    for (const Check& check : checks) {
        append(check.ofModel != nullptr ? check.ofModel(job, {model, statistics}) : Findings(), check, findings);
    }
    // An entry with a wrong checksum is reported once: under its tensor, if reading that found it.
    std::set<std::string> faults;
    std::erase_if(findings, [&](const Finding& finding) {
        return finding.check == "file" && !faults.insert(finding.message).second;
    });
    std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
        return std::pair(finding.severity, std::ranges::find(checks, finding.check, &Check::name));
    });
    return findings;
}

} // namespace ws
