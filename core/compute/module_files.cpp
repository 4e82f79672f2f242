#include "compute/module_files.h"

#include "base/system.h"
#include "base/text.h"
#include "hardware/nvidia.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <regex>

namespace ws {
namespace {

/// "13", "13.0" and bitsandbytes' "130" all give 13, and anything else 0.
int majorOf(const std::string& version) {
    std::smatch match;
    return std::regex_match(version, match, std::regex(R"(\s*(\d\d)(\d|\.\d+)?\s*)")) ? std::stoi(match[1]) : 0;
}

} // namespace

std::optional<Problem> CudaModules::overrideWarning() const {
    if (forcedVersion.empty()) {
        return std::nullopt;
    }
    return Problem{fmt::format("WEIGHTSCOPE_CUDA_VERSION={} overrides the choice of CUDA module", forcedVersion),
                   "clear it with `unset WEIGHTSCOPE_CUDA_VERSION`, and wherever your shell's profile sets it"};
}

CudaModules::Candidates CudaModules::candidatesFor(int driverVersion) const {
    if (files.empty()) {
        return {{},
                {fmt::format("there is no CUDA module in {}", folder.string()),
                 "install the CUDA Toolkit, put nvcc on PATH and build again"}};
    }
    Candidates candidates;
    std::vector<int> majors;
    for (const CudaModuleFile& file : files) {
        majors.push_back(file.cudaMajor);
        if (forcedVersion.empty() ? file.cudaMajor <= driverVersion / 1000 : file.cudaMajor == majorOf(forcedVersion)) {
            candidates.files.push_back(file);
        }
    }
    if (forcedVersion.empty()) {
        candidates.whyNone = {fmt::format("the driver is too old: it runs CUDA up to {}, and the module needs CUDA {}",
                                          formatCudaVersion(driverVersion), majors.back()),
                              "update the NVIDIA driver, or build with an older CUDA Toolkit"};
    } else {
        candidates.whyNone = {
            fmt::format("WEIGHTSCOPE_CUDA_VERSION is '{}', and no module is for that CUDA", forcedVersion),
            fmt::format("clear it, or set it to {}", fmt::join(majors, " or "))};
    }
    return candidates;
}

CudaModules findCudaModules(const fs::path& folder, std::string forcedVersion) {
    CudaModules modules{folder, {}, std::move(forcedVersion)};
    const std::regex pattern(R"(libweightscope-cuda(\d\d)\.so)");
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
        const std::string name = entry.path().filename().string();
        if (std::smatch match; std::regex_match(name, match, pattern)) {
            modules.files.push_back({entry.path(), std::stoi(match[1])});
        }
    }
    std::ranges::sort(modules.files, std::greater(), &CudaModuleFile::cudaMajor);
    return modules;
}

CudaModules findCudaModules() {
    const fs::path chosen = environmentVariable("WEIGHTSCOPE_CUDA_MODULES");
    return findCudaModules(chosen.empty() ? moduleFolder() : chosen, environmentVariable("WEIGHTSCOPE_CUDA_VERSION"));
}

} // namespace ws
