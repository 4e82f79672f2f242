#include "hardware/unused_gpus.h"

#include "base/system.h"
#include "hardware/nvml.h"

#include <fmt/format.h>

#include <algorithm>

namespace ws {
namespace {

/// `isOffered` is whether the driver would give the card to this process, but for CUDA_VISIBLE_DEVICES.
UnusedGpu explain(const PciCard& card, std::string name, const NvidiaDriver& driver, bool isOffered) {
    UnusedGpu gpu{card.vendor, std::move(name), card.busId, "the driver does not offer it to this process"};
    const std::optional<std::string> visible = variableIfSet("CUDA_VISIBLE_DEVICES");
    if (card.vendor != Vendor::Nvidia) {
        gpu.reason = "only NVIDIA GPUs are supported";
    } else if (card.isForVirtualMachine()) {
        gpu.reason = "it is reserved for a virtual machine";
    } else if (driver.problem) {
        gpu.reason = "it has no working driver";
    } else if (visible && isOffered) {
        gpu.reason = fmt::format("CUDA_VISIBLE_DEVICES is '{}', which hides it", *visible);
        gpu.isHidden = true;
    }
    return gpu;
}

} // namespace

std::vector<UnusedGpu> findUnusedGpus(const NvidiaDriver& driver) {
    std::vector<UnusedGpu> unused;
    const auto isListed = [&](const std::string& busId) {
        return std::ranges::count(driver.gpus, busId, &Gpu::busId) +
                   std::ranges::count(unused, busId, &UnusedGpu::busId) >
               0;
    };
    const std::vector<nvml::Card> managed = nvml::cards();
    for (const nvml::Card& card : managed) {
        if (!isListed(card.busId)) {
            unused.push_back(explain({Vendor::Nvidia, card.busId}, card.name, driver, true));
        }
    }
    for (const PciCard& card : findPciCards()) {
        if (!isListed(card.busId)) {
            unused.push_back(explain(card, cardName(card), driver, managed.empty()));
        }
    }
    return unused;
}

} // namespace ws
