#include "hardware/bitsandbytes.h"

#include "base/system.h"
#include "base/text.h"
#include "hardware/system_files.h"

#include <fmt/format.h>

#include <algorithm>

namespace ws {
namespace {

constexpr std::string_view cudaStem = "libbitsandbytes_cuda";
constexpr const char* digits = "0123456789";

bool isAtLeast(const PythonPackage& package, int64_t minorRelease) {
    return versionParts(package.version) >= std::vector<int64_t>{0, minorRelease};
}

/// Of the same major version, the newest that is no newer than torch's, and else the oldest.
std::string nearestVersion(const PythonPackage& package, const std::string& major, const std::string& wanted) {
    std::string nearest;
    for (const std::string& version : bnbCudaVersions(package)) {
        if (version.starts_with(major) && (nearest.empty() || !naturalLess(wanted, version))) {
            nearest = version;
        }
    }
    return nearest.empty() ? wanted : nearest;
}

std::string cudaFile(const PythonPackage& package, const TorchPackage& torch, bool hasInt8Matmul,
                     const std::optional<std::string>& forced) {
    std::vector<int64_t> cuda = versionParts(torch.cuda);
    cuda.resize(2);
    const std::string wanted = fmt::format("{}{}", cuda[0], cuda[1]);
    const std::string variant = hasInt8Matmul || isAtLeast(package, 45) ? "" : "_nocublaslt";
    const auto named = [&](const std::string& version) { return fmt::format("{}{}{}.so", cudaStem, version, variant); };
    if (isAtLeast(package, 50)) {
        if (!forced) {
            return named(nearestVersion(package, std::to_string(cuda[0]), wanted));
        }
        return forced->empty() || forced->find_first_not_of(digits) != std::string::npos ? "" : named(*forced);
    }
    if (!forced || forced->empty()) {
        return named(wanted);
    }
    if (isAtLeast(package, 44) || variant.empty()) {
        return named(*forced);
    }
    // Older releases expect the name to end in the version, and so make one that no package holds.
    return fmt::format("{}{}{}{}.so", cudaStem, wanted, isAtLeast(package, 43) ? variant : "_nocubla", *forced);
}

} // namespace

bool canUseCuda(const TorchPackage& torch, const NvidiaDriver& driver) {
    const std::vector<int64_t> cuda = versionParts(torch.cuda);
    return !cuda.empty() && !driver.gpus.empty() && cuda[0] <= driver.cudaVersion / 1000;
}

std::optional<BnbChoice> predictBnbLibrary(const PythonEnvironment& environment, const NvidiaDriver& driver) {
    if (!environment.torch || !environment.bitsandbytes || environment.torch->isForOtherVendor ||
        !isAtLeast(*environment.bitsandbytes, 41)) {
        return std::nullopt;
    }
    const TorchPackage& torch = *environment.torch;
    const PythonPackage& package = *environment.bitsandbytes;
    BnbChoice choice;
    choice.forcedVersion = variableIfSet("BNB_CUDA_VERSION");
    const auto library = [&](const std::string& file) { return BnbLibrary{file, isFile(package.folder / file)}; };
    const auto forGpu = [&](bool hasInt8Matmul) {
        return library(cudaFile(package, torch, hasInt8Matmul, choice.forcedVersion));
    };
    if (!canUseCuda(torch, driver)) {
        choice.here = library("libbitsandbytes_cpu.so");
        choice.withGpu = torch.cuda.empty() ? std::nullopt : std::optional(forGpu(true));
        return choice;
    }
    choice.here = forGpu(std::ranges::any_of(driver.gpus, &Gpu::hasInt8Matmul));
    for (const Gpu& gpu : driver.gpus) {
        choice.byGpu.emplace_back(gpu.index, forGpu(gpu.hasInt8Matmul()));
    }
    return choice;
}

std::vector<std::string> bnbCudaVersions(const PythonPackage& bitsandbytes) {
    std::vector<std::string> versions;
    for (const fs::path& file : entriesOf(bitsandbytes.folder, fmt::format("{}[0-9]*.so", cudaStem))) {
        const std::string rest = file.filename().string().substr(cudaStem.size());
        if (const std::string version = rest.substr(0, rest.find_first_not_of(digits));
            std::ranges::count(versions, version) == 0) {
            versions.push_back(version);
        }
    }
    return versions;
}

} // namespace ws
