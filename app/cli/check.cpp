#include "command.h"
#include "output.h"

#include "analysis/health/health.h"

namespace ws::cli {
namespace {

struct HealthReport {
    std::vector<Finding> findings;
    std::vector<CheckResult> checks{}; ///< Empty for a file that does not open as a model
};

Json reportJson(const HealthReport& report) {
    const std::vector<Finding>& findings = report.findings;
    Json list = Json::array();
    for (const Finding& finding : findings) {
        list.push_back({{"severity", severityName(finding.severity)},
                        {"check", finding.check},
                        {"tensor", finding.tensor.empty() ? Json() : Json(finding.tensor)},
                        {"message", finding.message},
                        {"positions", finding.positions}});
    }
    Json checks = Json::array();
    for (const CheckResult& result : report.checks) {
        checks.push_back({{"name", result.name},
                          {"status", result.reach.name()},
                          {"reason", result.reach.reason.empty() ? Json() : Json(result.reach.reason)},
                          {"findings", result.findings}});
    }
    return {{"findings", std::move(list)}, {"checks", std::move(checks)}};
}

std::string reportText(const HealthReport& report, bool showsAll) {
    const std::vector<Finding>& findings = report.findings;
    constexpr int64_t mostNotes = 10;
    const auto count = [&](Severity severity) { return std::ranges::count(findings, severity, &Finding::severity); };
    const int64_t hidden = showsAll ? 0 : std::max<int64_t>(0, count(Severity::Info) - mostNotes);
    Table table("lll", {"Severity", "Tensor", "Finding"});
    std::for_each(findings.begin(), findings.end() - hidden, [&](const Finding& finding) {
        const std::string_view severity = finding.severity == Severity::Info ? "note" : severityName(finding.severity);
        table.addRow({std::string(severity), finding.tensor, finding.message});
    });
    table.dropEmptyColumns();
    std::string omissions;
    for (const CheckResult& result : report.checks) {
        omissions += result.reach.leavesDoubt() ? printable(result.omission()) + "\n" : "";
    }
    return (findings.empty() ? "" : table.text() + "\n") + omissions +
           fmt::format("{}, {}, {}{}\n", countOf(count(Severity::Error), "error"),
                       countOf(count(Severity::Warning), "warning"), countOf(count(Severity::Info), "note"),
                       hidden > 0 ? fmt::format(" ({} not shown: pass --all)", formatCount(hidden)) : "");
}

HealthReport healthAt(Job& job, const fs::path& path) {
    ModelPtr model;
    try {
        model = openModel(job, path);
    } catch (const Error& error) {
        // A file that is made to run code need not be a model, and must not pass for one that is merely broken.
        std::vector<Finding> findings = findCodeAt(job, path);
        if (findings.empty()) {
            throw;
        }
        findings.push_back({.severity = Severity::Error, .message = error.what(), .check = "file"});
        return {findings};
    }
    const std::vector<Finding> findings = checkHealth(job, *model);
    return {findings, resultsOf(job, *model, findings)};
}

void check(Job& job, const Arguments& arguments) {
    const HealthReport report = healthAt(job, arguments.text("PATH"));
    if (arguments.has("--json")) {
        printJson(reportJson(report));
    } else {
        print(reportText(report, arguments.has("--all")));
    }
    if (std::ranges::count(report.findings, Severity::Error, &Finding::severity) > 0) {
        throw Found();
    }
}

} // namespace

Command checkCommand() {
    return {"check",
            "Look for NaN, dead weights, wrong shapes and pickled code; the status is 3 for an error",
            "check runs/checkpoint-500",
            {pathOption, {"--all", "", "List every note, and not only the first ten"}, jsonOption, threadsOption},
            check};
}

} // namespace ws::cli
