#include "command.h"
#include "output.h"

#include "analysis/machine_report.h"

namespace ws::cli {
namespace {

Json reportJson(const MachineReport& report) {
    const auto textOrNull = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    Json gpus = Json::array();
    for (const Gpu& gpu : report.gpus) {
        gpus.push_back({{"index", gpu.index},
                        {"name", gpu.name},
                        {"capability", fmt::format("{}.{}", gpu.capabilityMajor, gpu.capabilityMinor)},
                        {"memory", gpu.memoryBytes}});
    }
    Json libraries = Json::array();
    for (const Library& library : report.libraries) {
        libraries.push_back({{"name", library.name},
                             {"found", library.found()},
                             {"path", textOrNull(library.path)},
                             {"version", textOrNull(library.version)}});
    }
    Json problems = Json::array();
    for (const Problem& problem : report.problems) {
        problems.push_back({{"message", problem.message}, {"fix", problem.fix}});
    }
    return {{"backend", {{"name", report.device.substr(0, report.device.find(':'))}, {"reason", report.reason}}},
            {"cpu",
             {{"model", report.cpu.model},
              {"cores", report.cpu.cores},
              {"simd", report.simdTarget},
              {"memory", report.cpu.memoryBytes}}},
            {"gpus", gpus},
            {"libraries", libraries},
            {"problems", problems}};
}

void doctor(Job& /*job*/, const Arguments& arguments) {
    const MachineReport report = examineMachine();
    if (arguments.has("--json")) {
        printJson(reportJson(report));
    } else {
        print(reportText(report));
    }
}

} // namespace

Command doctorCommand() {
    return {"doctor",
            "Show the CPU, GPUs and libraries, and which back end is used and why",
            "doctor",
            {jsonOption},
            doctor};
}

} // namespace ws::cli
