// A module that is turned down before it runs anything.

#include "compute/module_api.h"

const WsComputeModule* weightscopeComputeModule() {
    const auto openLane = [](int32_t, WsLane**) { return "it is a stand-in"; };
    static const WsComputeModule table{VERSION, OLDEST_CAPABILITY, openLane, nullptr, nullptr};
    return &table;
}
