#pragma once

// Which native library bitsandbytes would load, by the rules of its release.

#include "hardware/nvidia.h"
#include "hardware/python_env.h"

namespace ws {

struct BnbLibrary {
    std::string file; ///< Empty if bitsandbytes would refuse the value of BNB_CUDA_VERSION
    bool exists = false;

    bool operator==(const BnbLibrary&) const = default;
};

struct BnbChoice {
    BnbLibrary here;                   ///< On this machine. The GPU of the highest capability decides.
    std::optional<BnbLibrary> withGpu; ///< With a recent GPU, if torch is built for CUDA and can use none here
    std::vector<std::pair<int, BnbLibrary>> byGpu; ///< If each GPU, by index, were the only one visible
    std::optional<std::string> forcedVersion;      ///< BNB_CUDA_VERSION
};

/// Whether `torch.cuda.is_available()` would be true.
bool canUseCuda(const TorchPackage& torch, const NvidiaDriver& driver);

/// None without both packages, with a torch for another vendor's GPUs, or for a release before 0.41.
std::optional<BnbChoice> predictBnbLibrary(const PythonEnvironment& environment, const NvidiaDriver& driver);

/// The CUDA versions that the package has a library for, as its file names spell them: "118", "124".
std::vector<std::string> bnbCudaVersions(const PythonPackage& bitsandbytes);

} // namespace ws
