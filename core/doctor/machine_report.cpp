#include "doctor/machine_report.h"

#include "base/system.h"
#include "compute/cpu/kernels.h"
#include "compute/loader.h"
#include "hardware/gpu_memory.h"
#include "hardware/load_problem.h"
#include "hardware/nvml.h"
#include "hardware/software_problems.h"
#include "hardware/system_files.h"
#include "inference/engine/engine.h"

#include <algorithm>

namespace ws {
namespace {

std::string systemName() {
    const std::string distribution = valueOf(readSmallFile(systemPath("/etc/os-release")), "PRETTY_NAME", '=');
    const std::string kernel = readSmallFile(systemPath("/proc/sys/kernel/osrelease"));
    return trimmed(fmt::format("{}, Linux {}", distribution, kernel), ", ");
}

void addVariables(MachineReport& report) {
    for (const char* name :
         {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "LD_PRELOAD",
          "BNB_CUDA_VERSION", "WEIGHTSCOPE_CUDA_VERSION", "WEIGHTSCOPE_CUDA_MODULES", "WEIGHTSCOPE_LIBTORCH",
          "WEIGHTSCOPE_DTYPE", "WEIGHTSCOPE_GPU_START_SECONDS", "WEIGHTSCOPE_SYSTEM_ROOT"}) {
        if (const std::optional<std::string> value = variableIfSet(name)) {
            report.variables.emplace_back(name, *value);
        }
    }
}

void addDevices(MachineReport& report, const CudaModules& modules) {
    const DeviceSurvey survey = surveyDevices(report.driver, modules);
    report.device = survey.device;
    report.reason = survey.reason;
    report.deviceProblems = survey.problems;
    for (const GpuVerdict& verdict : survey.gpus) {
        report.gpus.push_back({verdict.gpu, freeMemoryOf(verdict.gpu, Context::MayCreate),
                               verdict.backend ? std::nullopt : std::optional(verdict.problem), verdict.module});
    }
    report.unusedGpus = findUnusedGpus(report.driver);
}

Library driverLibrary(const NvidiaDriver& driver) {
    return {"NVIDIA driver",
            driver.path,
            driver.cudaVersion > 0 ? "CUDA " + formatCudaVersion(driver.cudaVersion) : "",
            {},
            driver.version.empty() ? "" : "release " + driver.version};
}

/// The module that a GPU uses, or else the newest.
Library moduleLibrary(const CudaModules& modules, const std::vector<GpuReport>& gpus) {
    Library library{"CUDA module", {}, {}};
    const auto working = std::ranges::find_if(gpus, [](const GpuReport& gpu) { return !gpu.problem; });
    for (const CudaModuleFile& file : modules.files) {
        if (!library.found() || (working != gpus.end() && working->module == file.path)) {
            library.path = file.path;
            library.version = std::to_string(file.cudaMajor);
        }
    }
    return library;
}

void addLibTorch(MachineReport& report) {
    Library& library = report.libraries.emplace_back(Library{"LibTorch", {}, {}});
    try {
        const Engine engine(moduleFolder());
        library.path = engine.path();
        library.version = engine.torchVersion();
        const fs::path folder = loadedLibraryPath("libtorch_cpu.so").parent_path();
        const std::string cuda = readTorchPackage(folder.parent_path()).cuda;
        report.libTorchHasCuda = isFile(folder / "libtorch_cuda.so");
        library.remark = report.libTorchHasCuda ? trimmed("with CUDA " + cuda) : "without CUDA";
    } catch (const ProblemError& error) {
        report.otherProblems.push_back(error.problem());
    }
}

} // namespace

std::vector<Problem> MachineReport::problems() const {
    std::vector<Problem> all = deviceProblems;
    all.insert(all.end(), otherProblems.begin(), otherProblems.end());
    return all;
}

MachineReport examineMachine(const fs::path& pythonEnvironment) {
    MachineReport report;
    report.python = pythonEnvironment.empty() ? activePythonEnvironment() : readPythonEnvironment(pythonEnvironment);
    report.system = systemName();
    report.cpu = detectCpu();
    report.simdTarget = cpu::simdTarget();
    addVariables(report);

    report.driver = detectNvidiaDriver();
    if (report.driver.version.empty() && report.driver.cudaVersion > 0) {
        report.driver.version = nvml::driverVersion();
    }
    const CudaModules modules = findCudaModules();
    addDevices(report, modules);

    const LoaderPaths loader = readLoaderPaths();
    report.libraries = findCudaLibraries(loader, report.python);
    report.otherProblems = libraryConflicts(report.libraries, report.driver);
    if (report.python) {
        report.bnbChoice = predictBnbLibrary(*report.python, report.driver);
        std::ranges::copy(pythonProblems(*report.python, loader, report.driver),
                          std::back_inserter(report.otherProblems));
    }
    report.libraries.insert(report.libraries.begin(), driverLibrary(report.driver));
    report.libraries.push_back(moduleLibrary(modules, report.gpus));
    addLibTorch(report);
    return report;
}

} // namespace ws
