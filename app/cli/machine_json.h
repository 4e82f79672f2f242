#pragma once

#include "analysis/machine_report.h"
#include "base/json.h"

namespace ws::cli {

Json machineJson(const MachineReport& report);

} // namespace ws::cli
