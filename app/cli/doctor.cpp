#include "command.h"
#include "machine_json.h"
#include "output.h"

#include "analysis/machine_text.h"

namespace ws::cli {
namespace {

void doctor(Job& /*job*/, const Arguments& arguments) {
    const MachineReport report = examineMachine(arguments.text("--python-env"));
    if (arguments.has("--json")) {
        printJson(machineJson(report));
    } else {
        print(reportText(report));
    }
}

} // namespace

Command doctorCommand() {
    return {"doctor",
            "Show the CPU, GPUs and libraries, and which back end is used and why",
            "doctor",
            {{"--python-env", "DIR", "The Python environment to read, which is never run (default: the active one)"},
             jsonOption},
            doctor};
}

} // namespace ws::cli
