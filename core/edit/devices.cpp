#include "edit/devices.h"

#include <spdlog/spdlog.h>

namespace ws {
namespace {

bool countsMagnitudes(const Step& step) {
    const auto* pruning = std::get_if<PruneStep>(&step.edit);
    return step.enabled && pruning != nullptr && pruning->method == PruneStep::Method::Magnitude;
}

} // namespace

BackendPtr backendFor(const Job& job, const Recipe& recipe, const DeviceRequest& device) {
    const bool isDemanded = device.kind == DeviceRequest::Kind::Cuda;
    BackendPtr backend = chooseBackend(
        isDemanded || recipe.quantizes() ? device : DeviceRequest{DeviceRequest::Kind::Cpu}, job.threads());
    if (isDemanded && !recipe.quantizes() && std::ranges::none_of(recipe.steps, countsMagnitudes)) {
        spdlog::warn("Only quantization and L1 pruning have work for a GPU, so this recipe runs on the CPU.");
    }
    return backend;
}

} // namespace ws
