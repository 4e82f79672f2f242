#include "command.h"
#include "machine_json.h"
#include "output.h"
#include "self_test_report.h"

#include "doctor/machine_text.h"

namespace ws::cli {
namespace {

void doctor(Job& job, const Arguments& arguments) {
    const MachineReport report = examineMachine(arguments.text("--python-env"));
    const std::vector<BackendTest> tests =
        arguments.has("--self-test") ? selfTest(job, report.driver, findCudaModules()) : std::vector<BackendTest>();
    if (arguments.has("--json")) {
        Json document = machineJson(report);
        if (!tests.empty()) {
            document["self_test"] = selfTestJson(tests);
        }
        printJson(document);
    } else {
        print(reportText(report) + (tests.empty() ? "" : selfTestText(tests, job.threads())));
    }
    if (const auto failed = std::ranges::find(tests, false, &BackendTest::passed); failed != tests.end()) {
        fail("{} did not pass the self-test; its result says why.", failed->device);
    }
}

} // namespace

Command doctorCommand() {
    return {"doctor",
            "Show the CPU, GPUs and libraries, and which back end is used and why",
            "doctor",
            {{"--python-env", "DIR", "The Python environment to read, which is never run (default: the active one)"},
             {"--self-test", "", "Compare every back end with the reference, and time it"},
             jsonOption,
             threadsOption},
            doctor};
}

} // namespace ws::cli
