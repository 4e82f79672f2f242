#pragma once

#include "hardware/nvidia.h"
#include "hardware/pci.h"

namespace ws {

/// A GPU that is in the machine, and that the NVIDIA driver does not make available.
struct UnusedGpu {
    Vendor vendor;
    std::string name;
    std::string busId;
    std::string reason;    ///< A clause
    bool isHidden = false; ///< By CUDA_VISIBLE_DEVICES
};

std::vector<UnusedGpu> findUnusedGpus(const NvidiaDriver& driver);

} // namespace ws
