#include "edit/devices.h"

namespace ws {

BackendPtr backendFor(const Job& job, const Recipe& recipe, const DeviceRequest& device) {
    const bool looks = recipe.quantizes() || recipe.calibrates() || device.kind == DeviceRequest::Kind::Cuda;
    return chooseBackend(looks ? device : DeviceRequest{DeviceRequest::Kind::Cpu}, job.threads());
}

} // namespace ws
