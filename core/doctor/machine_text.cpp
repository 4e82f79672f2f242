#include "doctor/machine_text.h"

#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace ws {
namespace {

std::string remarkOn(const LibraryCopy& copy) {
    if (copy.isLoadedByTorch) {
        return copy.wins ? "wins, for torch too" : "wins for torch";
    }
    return copy.wins ? "wins" : "not loaded";
}

std::string fileText(const BnbLibrary& library) {
    return library.file.empty() ? "nothing, since it refuses BNB_CUDA_VERSION"
                                : library.file + (library.exists ? ", which exists" : ", which is missing");
}

std::string entry(std::string_view caption, const std::string& text) {
    return fmt::format("{:<10} {}\n", caption, printable(text));
}

std::string gpuText(const GpuReport& report, const std::string& chosenDevice) {
    const Gpu& gpu = report.gpu;
    std::vector<std::string> features;
    for (const Feature& feature : featuresOf(gpu)) {
        features.push_back(fmt::format("{}: {}", feature.name, feature.isSupported ? "yes" : "no"));
    }
    const std::string verdict = report.problem                    ? "not used, because " + report.problem->message
                                : report.device() == chosenDevice ? "in use, where it is faster than the CPU"
                                                                  : "ready, as --device " + report.device();
    return entry(fmt::format("GPU {}", gpu.index),
                 fmt::format("{}, capability {}.{}, {}", gpu.name, gpu.capabilityMajor, gpu.capabilityMinor,
                             memoryText(gpu, report.freeBytes))) +
           entry("", join(features, ", ")) + entry("", verdict);
}

std::string librariesText(const std::vector<LibraryRow>& rows) {
    size_t versionWidth = 0;
    size_t remarkWidth = 0;
    for (const LibraryRow& row : rows) {
        versionWidth = std::max(versionWidth, row.version.size());
        remarkWidth = std::max(remarkWidth, row.remark.size());
    }
    std::string text = "\nLibraries\n";
    for (const LibraryRow& row : rows) {
        const std::string place = row.path.string() + (row.source.empty() ? "" : " (" + row.source + ")");
        text += printable(row.path.empty() ? fmt::format("  {:<14} {}", row.name, row.version)
                                           : fmt::format("  {:<14} {:<{}}  {:<{}}  {}", row.name, row.version,
                                                         versionWidth, row.remark, remarkWidth, place)) +
                "\n";
    }
    return text;
}

std::string section(const char* title, const std::vector<std::pair<std::string, std::string>>& rows) {
    size_t width = 14;
    for (const auto& [caption, value] : rows) {
        width = std::max(width, caption.size());
    }
    std::string text = rows.empty() ? "" : fmt::format("\n{}\n", title);
    for (const auto& [caption, value] : rows) {
        text += fmt::format("  {:<{}} {}\n", caption, width, value.empty() ? "(empty)" : printable(value));
    }
    return text;
}

} // namespace

std::string coresText(const CpuInfo& cpu) {
    return cpu.cores < cpu.machineCores ? fmt::format("{} of {} cores", cpu.cores, cpu.machineCores)
                                        : countOf(cpu.cores, "core");
}

std::string memoryText(const CpuInfo& cpu) {
    const bool isLimited = cpu.memoryBytes < cpu.physicalMemoryBytes;
    return fmt::format("{} available of {}", formatBytes(cpu.availableMemoryBytes), formatBytes(cpu.memoryBytes)) +
           (isLimited ? fmt::format(", a cgroup's share of {}", formatBytes(cpu.physicalMemoryBytes)) : "");
}

std::string memoryText(const Gpu& gpu, std::optional<int64_t> freeBytes) {
    return freeBytes ? fmt::format("{} free of {}", formatBytes(*freeBytes), formatBytes(gpu.memoryBytes))
                     : formatBytes(gpu.memoryBytes) + " of memory";
}

std::vector<Feature> featuresOf(const Gpu& gpu) {
    return {{"bf16", gpu.hasBf16()}, {"fp8", gpu.hasFp8()}, {"8-bit cuBLASLt", gpu.hasInt8Matmul()}};
}

std::vector<LibraryRow> libraryRows(const MachineReport& report) {
    std::vector<LibraryRow> rows;
    for (const Library& library : report.libraries) {
        if (library.copies.empty()) {
            rows.push_back({library.name, library.found() ? library.version : "not found", library.remark, "",
                            library.path, library.found()});
        }
        for (const LibraryCopy& copy : library.copies) {
            rows.push_back({&copy == library.copies.data() ? library.name : "", copy.version, remarkOn(copy),
                            copy.source, copy.path, copy.wins || copy.isLoadedByTorch});
        }
    }
    return rows;
}

std::vector<std::pair<std::string, std::string>> pythonRows(const MachineReport& report) {
    if (!report.python) {
        return {};
    }
    const PythonEnvironment& python = *report.python;
    const auto orUnknown = [](const std::string& version) { return version.empty() ? "unknown version" : version; };
    std::vector<std::pair<std::string, std::string>> rows{
        {"Folder", python.folder.string() + (python.source == "chosen" ? "" : " (from " + python.source + ")")},
        {"Python", orUnknown(python.pythonVersion)},
        {"torch",
         python.torch ? orUnknown(python.torch->version) + ", built for " + python.torch->platform : "not installed"},
        {"bitsandbytes", python.bitsandbytes ? orUnknown(python.bitsandbytes->version) : "not installed"}};
    if (!report.bnbChoice) {
        return rows;
    }
    const BnbChoice& choice = *report.bnbChoice;
    const std::string forced = choice.forcedVersion.value_or("");
    const std::string cause = forced.empty() ? "" : " (BNB_CUDA_VERSION=" + forced + ")";
    rows.emplace_back("It would load", fileText(choice.here) + (choice.byGpu.empty() ? "" : cause));
    if (choice.withGpu) {
        rows.emplace_back("With CUDA", fileText(*choice.withGpu) + cause);
    }
    for (const auto& [index, library] : choice.byGpu) {
        if (library != choice.here) {
            rows.emplace_back(fmt::format("On GPU {} alone", index), fileText(library));
        }
    }
    return rows;
}

std::string reportText(const MachineReport& report) {
    std::string text = entry("Back end", report.device + ", because " + report.reason);
    for (const Problem& problem : report.problems()) {
        text += "\n" + entry("Problem", problem.message) + entry("Fix", problem.fix);
    }
    text += "\n" + entry("Program", "Weightscope " WEIGHTSCOPE_VERSION " on " + report.system) +
            entry("CPU", fmt::format("{}, {}, {}", report.cpu.model, coresText(report.cpu), report.simdTarget)) +
            entry("Memory", memoryText(report.cpu));
    for (const GpuReport& gpu : report.gpus) {
        text += gpuText(gpu, report.device);
    }
    for (const UnusedGpu& gpu : report.unusedGpus) {
        text += entry("GPU", fmt::format("{} at {}, present and unused: {}", gpu.name, gpu.busId, gpu.reason));
    }
    text += report.gpus.empty() && report.unusedGpus.empty() ? entry("GPU", "none") : "";
    return text + librariesText(libraryRows(report)) + section("Python environment", pythonRows(report)) +
           section("Variables", report.variables);
}

} // namespace ws
