#include "hardware/nvml.h"

#include "base/system.h"

#include <fmt/format.h>

#include <array>

namespace ws::nvml {
namespace {

using Handle = void*;

struct MemoryInfo {
    uint64_t total, free, used;
};

struct PciInfo {
    std::array<char, 16> legacyBusId;
    unsigned domain, bus, device, deviceId, subsystemId;
    std::array<char, 32> busId;
};

/// It is started once, since that takes far longer than a reading.
const SharedLibrary* startedLibrary() {
    static const SharedLibrary library("libnvidia-ml.so.1");
    static auto* const start = library.function<int()>("nvmlInit_v2");
    static const bool isStarted = start != nullptr && start() == 0;
    return isStarted ? &library : nullptr;
}

/// Whether the function exists and succeeds.
template <typename... Arguments>
bool call(const char* name, Arguments... arguments) {
    const SharedLibrary* library = startedLibrary();
    auto* function = library != nullptr ? library->function<int(Arguments...)>(name) : nullptr;
    return function != nullptr && function(arguments...) == 0;
}

constexpr unsigned textLength = 96;
using Text = std::array<char, textLength + 1>;

} // namespace

std::vector<Card> cards() {
    std::vector<Card> found;
    unsigned count = 0;
    call("nvmlDeviceGetCount_v2", &count);
    for (unsigned index = 0; index < count; ++index) {
        Handle card = nullptr;
        PciInfo place{};
        Text name{};
        if (call("nvmlDeviceGetHandleByIndex_v2", index, &card) &&
            call("nvmlDeviceGetPciInfo_v3", card, static_cast<void*>(&place)) &&
            call("nvmlDeviceGetName", card, name.data(), textLength)) {
            found.push_back(
                {fmt::format("{:04x}:{:02x}:{:02x}.0", place.domain, place.bus, place.device), name.data()});
        }
    }
    return found;
}

std::optional<Memory> memory(const std::string& busId) {
    Handle card = nullptr;
    MemoryInfo info{};
    if (call("nvmlDeviceGetHandleByPciBusId_v2", busId.c_str(), &card) &&
        call("nvmlDeviceGetMemoryInfo", card, static_cast<void*>(&info))) {
        return Memory{static_cast<int64_t>(info.total), static_cast<int64_t>(info.free)};
    }
    return std::nullopt;
}

std::string driverVersion() {
    Text version{};
    return call("nvmlSystemGetDriverVersion", version.data(), textLength) ? version.data() : "";
}

} // namespace ws::nvml
