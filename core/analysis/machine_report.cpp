#include "analysis/machine_report.h"

#include "base/system.h"
#include "base/text.h"
#include "compute/cpu/kernels.h"
#include "engine/engine.h"

namespace ws {

MachineReport examineMachine() {
    const NvidiaDriver driver = detectNvidiaDriver();
    const CudaModules modules = findCudaModules();
    const DeviceSurvey choice = surveyDevices(driver, modules);
    MachineReport report{detectCpu(),   cpu::simdTarget(), driver.gpus,    findCudaLibraries(libraryFolders()),
                         choice.device, choice.reason,     choice.problems};
    const std::string driverVersion = driver.cudaVersion > 0 ? "CUDA " + formatCudaVersion(driver.cudaVersion) : "";
    report.libraries.insert(report.libraries.begin(), {"NVIDIA driver", driver.path, driverVersion});
    report.libraries.push_back(modules.files.empty() ? Library{"CUDA module", {}, {}}
                                                     : Library{"CUDA module", modules.files[0].path,
                                                               std::to_string(modules.files[0].cudaMajor)});
    Library torch{"LibTorch", {}, {}};
    try {
        const Engine engine(moduleFolder());
        torch.path = engine.path();
        torch.version = engine.torchVersion();
    } catch (const Error& error) {
        const std::string message = error.what();
        const size_t advice = message.rfind("; ");
        report.problems.push_back({message.substr(0, advice), message.substr(advice + 2, message.size() - advice - 3)});
    }
    report.libraries.push_back(torch);
    return report;
}

std::string reportText(const MachineReport& report) {
    std::string text = fmt::format("Back end   {}, because {}\nCPU        {}, {}, {}, {} of memory\n", report.device,
                                   report.reason, report.cpu.model, countOf(report.cpu.cores, "core"),
                                   report.simdTarget, formatBytes(report.cpu.memoryBytes));
    for (const Gpu& gpu : report.gpus) {
        text += fmt::format("GPU {:<6} {}, capability {}.{}, {}\n", gpu.index, gpu.name, gpu.capabilityMajor,
                            gpu.capabilityMinor, formatBytes(gpu.memoryBytes));
    }
    text += report.gpus.empty() ? "GPU        none\n\nLibraries\n" : "\nLibraries\n";
    for (const Library& library : report.libraries) {
        text += library.found()
                    ? fmt::format("  {:<14} {:<10} {}\n", library.name, library.version, library.path.string())
                    : fmt::format("  {:<14} not found\n", library.name);
    }
    for (const Problem& problem : report.problems) {
        text += fmt::format("\nProblem    {}\nFix        {}\n", problem.message, problem.fix);
    }
    return text;
}

} // namespace ws
