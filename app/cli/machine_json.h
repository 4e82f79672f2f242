#pragma once

#include "base/json.h"
#include "doctor/machine_report.h"

namespace ws::cli {

Json machineJson(const MachineReport& report);

} // namespace ws::cli
