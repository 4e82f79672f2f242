#include "hardware/software_problems.h"

#include "base/text.h"
#include "hardware/system_files.h"

#include <fmt/format.h>

#include <algorithm>

namespace ws {
namespace {

using Problems = std::vector<Problem>;

/// "9.1.0" may be "9.1.0.70", and "12" any 12.
bool areKnownToDiffer(const LibraryCopy& a, const LibraryCopy& b) {
    const std::vector<int64_t> first = versionParts(a.version);
    const std::vector<int64_t> second = versionParts(b.version);
    const auto [left, right] = std::ranges::mismatch(first, second);
    return left != first.end() && right != second.end();
}

/// Copies of different major versions have different names, and never take each other's place.
bool areRivals(const LibraryCopy& a, const LibraryCopy& b) {
    const auto majorOf = [](const LibraryCopy& copy) {
        return copy.path.native().substr(copy.path.native().rfind(".so."));
    };
    return majorOf(a) == majorOf(b) && areKnownToDiffer(a, b);
}

std::string placed(const LibraryCopy& copy) {
    return fmt::format("{} in {}", copy.version, copy.path.parent_path().string());
}

std::string removal(const LibraryCopy& copy) {
    const std::string folder = copy.path.parent_path();
    return copy.source == "LD_LIBRARY_PATH" ? fmt::format("take {} out of LD_LIBRARY_PATH", folder)
                                            : fmt::format("remove the copy in {}, and run `sudo ldconfig`", folder);
}

void findHiddenCopies(const Library& library, Problems& problems) {
    for (const LibraryCopy& taken : library.copies) {
        for (const LibraryCopy& hidden : library.copies) {
            if (!areRivals(taken, hidden)) {
                continue;
            }
            const bool isOlder = versionParts(taken.version) < versionParts(hidden.version);
            if (taken.isLoadedByTorch && taken.source == "LD_LIBRARY_PATH" && hidden.source == pythonSource) {
                problems.push_back({fmt::format("the environment's torch would load {} {}, instead of its own {}",
                                                library.name, placed(taken), hidden.version),
                                    removal(taken)});
                break;
            }
            if (library.name == runtimeName && taken.wins && isOlder && taken.source == "LD_LIBRARY_PATH" &&
                isOneOf(hidden.source, {"LD_LIBRARY_PATH", "ld.so.cache", "system folder"})) {
                problems.push_back({fmt::format("two CUDA runtimes conflict: {} hides {}, so programs built for the "
                                                "newer may not start",
                                                placed(taken), placed(hidden)),
                                    removal(taken)});
                break;
            }
        }
    }
}

/// cuBLAS calls private functions of cuBLASLt, so the two must be of one release.
void findSplitCublas(const Library& cublas, const Library& cublasLt, Problems& problems) {
    for (const LibraryCopy& main : cublas.copies) {
        for (const LibraryCopy& light : cublasLt.copies) {
            const bool meet = (main.wins && light.wins) || (main.isLoadedByTorch && light.isLoadedByTorch);
            if (meet && areRivals(main, light) && main.path.parent_path() != light.path.parent_path()) {
                problems.push_back({fmt::format("the loader would pair cuBLAS {} with cuBLASLt {}, of another release",
                                                placed(main), placed(light)),
                                    "put a folder that holds both first in LD_LIBRARY_PATH"});
            }
        }
    }
}

std::vector<std::string> missingCudaLibraries(const LoadedLibraries& loaded) {
    std::vector<std::string> missing;
    for (const auto& [soname, path] : loaded) {
        if (path.empty() && isCudaLibrary(soname)) {
            missing.push_back(soname);
        }
    }
    return missing;
}

std::optional<Problem> torchProblem(const TorchPackage& torch, const LoadedLibraries& loaded,
                                    const NvidiaDriver& driver) {
    const std::string subject = "the environment's torch " + torch.version;
    const std::string offered = formatCudaVersion(driver.cudaVersion);
    if (torch.cuda.empty()) {
        return Problem{fmt::format("{} is built for {}, and cannot use an NVIDIA GPU", subject, torch.platform),
                       fmt::format("install a build of torch for CUDA {} or older", offered)};
    }
    if (!canUseCuda(torch, driver)) {
        return Problem{fmt::format("{} is built for CUDA {}, and the driver runs CUDA only up to {}", subject,
                                   torch.cuda, offered),
                       fmt::format("update the NVIDIA driver, or install a build of torch for CUDA {}",
                                   driver.cudaVersion / 1000)};
    }
    if (const std::vector<std::string> missing = missingCudaLibraries(loaded); !missing.empty()) {
        return Problem{fmt::format("{} needs {}, which the loader does not find", subject, listSome(missing)),
                       "install torch again, with its dependencies"};
    }
    return std::nullopt;
}

std::optional<Problem> bnbProblem(const PythonPackage& package, const BnbChoice& choice, const LoaderPaths& loader,
                                  LoadedLibraries loaded) {
    const std::string subject = "the environment's bitsandbytes " + package.version;
    const std::string forced = choice.forcedVersion.value_or("");
    const std::string clear = "clear the override with `unset BNB_CUDA_VERSION`";
    if (choice.here.file.empty()) {
        return Problem{
            fmt::format("{} refuses BNB_CUDA_VERSION='{}', which must be digits such as 124", subject, forced), clear};
    }
    if (!choice.here.exists) {
        const std::vector<std::string> versions = bnbCudaVersions(package);
        const std::string others = versions.empty() ? "" : " (it has " + join(versions, ", ") + ")";
        return Problem{fmt::format("{} would load {}, which it lacks{}", subject, choice.here.file, others),
                       forced.empty() ? "run `pip install --upgrade bitsandbytes`, or build it for torch's CUDA"
                                      : clear};
    }
    loader.load(package.folder / choice.here.file, loaded);
    if (const std::vector<std::string> missing = missingCudaLibraries(loaded); !missing.empty()) {
        const std::string install = "add the lib64 folder of that CUDA Toolkit to LD_LIBRARY_PATH";
        return Problem{
            fmt::format("{} would load {}, which needs the missing {}", subject, choice.here.file, listSome(missing)),
            forced.empty() ? install : clear + ", or " + install};
    }
    return std::nullopt;
}

} // namespace

Problems libraryConflicts(const std::vector<Library>& libraries, const NvidiaDriver& driver) {
    Problems problems;
    if (driver.gpus.empty()) {
        return problems;
    }
    for (const Library& library : libraries) {
        findHiddenCopies(library, problems);
    }
    const auto cublas = std::ranges::find(libraries, cublasName, &Library::name);
    const auto cublasLt = std::ranges::find(libraries, cublasLtName, &Library::name);
    if (cublas != libraries.end() && cublasLt != libraries.end()) {
        findSplitCublas(*cublas, *cublasLt, problems);
    }
    return problems;
}

Problems pythonProblems(const PythonEnvironment& environment, const LoaderPaths& loader, const NvidiaDriver& driver) {
    if (driver.gpus.empty() || !environment.torch) {
        return {};
    }
    const LoadedLibraries loaded = environment.torchLibraries(loader);
    std::optional<Problem> problem = torchProblem(*environment.torch, loaded, driver);
    const std::optional<BnbChoice> choice = predictBnbLibrary(environment, driver);
    if (!problem && choice && environment.bitsandbytes) {
        problem = bnbProblem(*environment.bitsandbytes, *choice, loader, loaded);
    }
    return problem ? Problems{*problem} : Problems();
}

} // namespace ws
