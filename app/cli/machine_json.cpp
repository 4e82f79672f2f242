#include "machine_json.h"

#include "base/text.h"

#include <fmt/format.h>

namespace ws::cli {
namespace {

Json textOrNull(const std::string& text) {
    return text.empty() ? Json() : Json(asUtf8(text));
}

template <typename Item, typename Convert>
Json arrayOf(const std::vector<Item>& items, Convert convert) {
    Json array = Json::array();
    for (const Item& item : items) {
        array.push_back(convert(item));
    }
    return array;
}

Json problemJson(const Problem& problem) {
    return {{"message", asUtf8(problem.message)}, {"fix", asUtf8(problem.fix)}};
}

Json gpuJson(const GpuReport& report) {
    const Gpu& gpu = report.gpu;
    return {{"index", gpu.index},
            {"name", asUtf8(gpu.name)},
            {"capability", fmt::format("{}.{}", gpu.capabilityMajor, gpu.capabilityMinor)},
            {"memory", gpu.memoryBytes},
            {"free_memory", report.freeBytes ? Json(*report.freeBytes) : Json()},
            {"bus_id", textOrNull(gpu.busId)},
            {"bf16", gpu.hasBf16()},
            {"fp8", gpu.hasFp8()},
            {"int8_matmul", gpu.hasInt8Matmul()},
            {"usable", !report.problem},
            {"problem", report.problem ? problemJson(*report.problem) : Json()}};
}

Json unusedGpuJson(const UnusedGpu& gpu) {
    return {{"vendor", vendorName(gpu.vendor)},
            {"name", asUtf8(gpu.name)},
            {"bus_id", gpu.busId},
            {"hidden", gpu.isHidden},
            {"reason", asUtf8(gpu.reason)}};
}

Json libraryJson(const Library& library) {
    return {{"name", library.name},
            {"found", library.found()},
            {"path", textOrNull(library.path)},
            {"version", textOrNull(library.version)}};
}

Json copiesJson(const std::vector<Library>& libraries) {
    Json copies = Json::array();
    for (const Library& library : libraries) {
        for (const LibraryCopy& copy : library.copies) {
            copies.push_back({{"name", library.name},
                              {"path", textOrNull(copy.path)},
                              {"version", textOrNull(copy.version)},
                              {"source", copy.source},
                              {"wins", copy.wins},
                              {"loaded_by_torch", copy.isLoadedByTorch}});
        }
    }
    return copies;
}

Json bnbLibraryJson(const BnbLibrary& library) {
    return {{"file", textOrNull(library.file)}, {"exists", library.exists}};
}

Json bnbJson(const PythonPackage& package, const std::optional<BnbChoice>& choice) {
    const auto gpuEntry = [](const std::pair<int, BnbLibrary>& gpu) {
        Json entry = bnbLibraryJson(gpu.second);
        entry["index"] = gpu.first;
        return entry;
    };
    return {{"version", textOrNull(package.version)},
            {"path", textOrNull(package.folder)},
            {"library", choice ? bnbLibraryJson(choice->here) : Json()},
            {"with_cuda", choice && choice->withGpu ? bnbLibraryJson(*choice->withGpu) : Json()},
            {"by_gpu", choice ? arrayOf(choice->byGpu, gpuEntry) : Json::array()}};
}

Json pythonJson(const PythonEnvironment& python, const std::optional<BnbChoice>& choice) {
    Json torch;
    if (python.torch) {
        torch = {{"version", textOrNull(python.torch->version)},
                 {"path", textOrNull(python.torch->folder)},
                 {"cuda", textOrNull(python.torch->cuda)}};
    }
    return {{"path", textOrNull(python.folder)},
            {"source", python.source},
            {"version", textOrNull(python.pythonVersion)},
            {"torch", torch},
            {"bitsandbytes", python.bitsandbytes ? bnbJson(*python.bitsandbytes, choice) : Json()}};
}

} // namespace

Json machineJson(const MachineReport& report) {
    Json variables = Json::object();
    for (const auto& [name, value] : report.variables) {
        variables[name] = asUtf8(value);
    }
    const int cuda = report.driver.cudaVersion;
    return {
        {"backend",
         {{"name", report.device.substr(0, report.device.find(':'))},
          {"device", report.device},
          {"reason", asUtf8(report.reason)}}},
        {"system", asUtf8(report.system)},
        {"cpu",
         {{"model", asUtf8(report.cpu.model)},
          {"cores", report.cpu.cores},
          {"machine_cores", report.cpu.machineCores},
          {"simd", report.simdTarget},
          {"memory", report.cpu.physicalMemoryBytes},
          {"usable_memory", report.cpu.memoryBytes},
          {"available_memory", report.cpu.availableMemoryBytes}}},
        {"driver",
         {{"version", textOrNull(report.driver.version)}, {"cuda", cuda > 0 ? Json(formatCudaVersion(cuda)) : Json()}}},
        {"gpus", arrayOf(report.gpus, gpuJson)},
        {"unused_gpus", arrayOf(report.unusedGpus, unusedGpuJson)},
        {"libraries", arrayOf(report.libraries, libraryJson)},
        {"library_copies", copiesJson(report.libraries)},
        {"libtorch_has_cuda", report.libTorchHasCuda},
        {"python", report.python ? pythonJson(*report.python, report.bnbChoice) : Json()},
        {"variables", variables},
        {"problems", arrayOf(report.problems(), problemJson)}};
}

} // namespace ws::cli
