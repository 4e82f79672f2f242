#include "compute/loader.h"

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "compute/probe.h"
#include "compute/steering.h"
#include "compute/throughput.h"
#include "hardware/load_problem.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace ws {
namespace {

/// The driver, its context and the probe.
constexpr double backendStartSeconds = 1;

enum class Depth : uint8_t { FirstThatWorks, All, AllWithoutProbe };

/// `failure` is the CUDA runtime's error message.
std::string fixForRunning(std::string_view failure, const Gpu& gpu) {
    const auto says = [&](std::string_view words) { return contains(failure, words); };
    if (says("out of")) {
        return "end other programs that hold its memory";
    }
    if (says("busy")) {
        return "end the program that has it exclusively, or choose another GPU";
    }
    if (says("no kernel image")) {
        return fmt::format("build with CMAKE_CUDA_ARCHITECTURES={}{}", gpu.capabilityMajor, gpu.capabilityMinor);
    }
    return says("driver") || says("PTX")
               ? "update the NVIDIA driver"
               : "see whether nvidia-smi works, and report this with the output of `weightscope doctor`";
}

GpuVerdict tryModule(const Gpu& gpu, const CudaModuleFile& file, Depth depth) {
    const SharedLibrary library(file.path);
    const auto entry = library.function<decltype(weightscopeComputeModule)>("weightscopeComputeModule");
    GpuVerdict verdict{gpu};
    if (entry == nullptr || entry()->version != wsComputeVersion) {
        verdict.problem = loadProblem(file.path.filename().string(),
                                      library ? "it belongs to another version of Weightscope" : library.failure(),
                                      "build or install Weightscope again");
        return verdict;
    }
    if (const int oldest = entry()->oldestCapability; gpu.capability() < oldest) {
        verdict.problem = {
            fmt::format("{} is too old for this build: it has capability {}.{}, and the module needs {}.{}", gpu.name,
                        gpu.capabilityMajor, gpu.capabilityMinor, oldest / 10, oldest % 10),
            fmt::format("build with CMAKE_CUDA_ARCHITECTURES={}{} and a CUDA Toolkit that supports it",
                        gpu.capabilityMajor, gpu.capabilityMinor)};
        return verdict;
    }
    verdict.loaded = moduleBackend(*entry(), gpu.index);
    try {
        const std::string difference = depth == Depth::AllWithoutProbe ? "" : probeDifference(*verdict.loaded);
        if (!difference.empty()) {
            verdict.problem = {
                fmt::format("the output of {} on a probe differs from the CPU's, in {}", gpu.name, difference),
                "report this with the output of `weightscope doctor --self-test`"};
            return verdict;
        }
    } catch (const DeviceFailure& failure) {
        verdict.problem = {failure.what(), fixForRunning(failure.what(), gpu)};
        return verdict;
    }
    verdict.backend = verdict.loaded;
    verdict.module = file.path;
    return verdict;
}

GpuVerdict judge(const Gpu& gpu, const NvidiaDriver& driver, const CudaModules& modules, Depth depth) {
    const CudaModules::Candidates candidates = modules.candidatesFor(driver.cudaVersion);
    GpuVerdict verdict{gpu, nullptr, {}, candidates.whyNone};
    for (size_t rank = 0; rank < candidates.files.size() && !verdict.backend; ++rank) {
        if (GpuVerdict tried = tryModule(gpu, candidates.files[rank], depth); rank == 0 || tried.backend) {
            verdict = std::move(tried);
        }
    }
    return verdict;
}

std::string whyNoGpu(const NvidiaDriver& driver, int index) {
    if (driver.path.empty()) {
        return "no NVIDIA GPU or driver was found";
    }
    if (const std::optional<std::string> visible = variableIfSet("CUDA_VISIBLE_DEVICES")) {
        return fmt::format("CUDA_VISIBLE_DEVICES is '{}', which leaves no GPU{}", *visible,
                           driver.gpus.empty() ? "" : fmt::format(" {}", index));
    }
    return driver.gpus.empty() ? "the NVIDIA driver sees no GPU" : fmt::format("there is no GPU {}", index);
}

/// Tests the GPUs that `request` may use.
DeviceSurvey survey(const DeviceRequest& request, const NvidiaDriver& driver, const CudaModules& modules, Depth depth) {
    DeviceSurvey found{{}, "cpu", whyNoGpu(driver, request.index), {}};
    if (driver.problem) {
        found.problems.push_back(*driver.problem);
    }
    for (const Gpu& gpu : driver.gpus) {
        const bool isWanted = request.kind == DeviceRequest::Kind::Auto || gpu.index == request.index;
        if (!isWanted || (found.device != "cpu" && depth == Depth::FirstThatWorks)) {
            continue;
        }
        const GpuVerdict& verdict = found.gpus.emplace_back(judge(gpu, driver, modules, depth));
        if (verdict.backend && found.device == "cpu") {
            found.device = verdict.backend->device();
            found.reason = fmt::format(
                "the output of {} on a probe equals the CPU's; in a long job it gets what it is faster at", gpu.name);
        } else if (!verdict.backend && std::ranges::count(found.problems, verdict.problem) == 0) {
            found.problems.push_back(verdict.problem);
        }
    }
    if (found.device == "cpu" && !found.problems.empty()) {
        found.reason = found.problems.front().message;
    }
    return found;
}

FoundGpu firstThatWorks(const NvidiaDriver& driver, const CudaModules& modules) {
    const DeviceSurvey surveyed = survey({}, driver, modules, Depth::FirstThatWorks);
    if (surveyed.device != "cpu") {
        return {surveyed.gpus.back().backend};
    }
    FoundGpu found;
    std::ranges::transform(surveyed.problems, std::back_inserter(found.warnings), gpuUnavailableText);
    return found;
}

} // namespace

DeviceSurvey surveyDevices(const NvidiaDriver& driver, const CudaModules& modules) {
    DeviceSurvey found = survey({}, driver, modules, Depth::All);
    if (const std::optional<Problem> overridden = modules.overrideWarning()) {
        found.problems.push_back(*overridden);
    }
    return found;
}

DeviceSurvey listDevices(const NvidiaDriver& driver, const CudaModules& modules) {
    return survey({}, driver, modules, Depth::AllWithoutProbe);
}

BackendPtr chooseBackend(const DeviceRequest& request, int threads, const std::function<NvidiaDriver()>& findDriver,
                         const CudaModules& modules) {
    Steering steering{request.text()};
    if (const std::optional<Problem> overridden = modules.overrideWarning()) {
        steering.gpu.warnings.push_back(fmt::format("{}; {}.", overridden->message, overridden->fix));
    }
    if (request.kind == DeviceRequest::Kind::Auto) {
        steering.prefersGpu = whereFaster(threads);
        steering.findGpu = [threads, findDriver, modules](std::span<const WsTask> tensors) {
            return isWorthStartingGpu(cpuSecondsFor(tensors, threads), backendStartSeconds)
                       ? firstThatWorks(findDriver(), modules)
                       : FoundGpu();
        };
    } else if (request.kind == DeviceRequest::Kind::Cuda) {
        const NvidiaDriver driver = findDriver();
        const DeviceSurvey found = survey(request, driver, modules, Depth::FirstThatWorks);
        if (found.device == "cpu") {
            std::ranges::for_each(steering.gpu.warnings, [](const std::string& text) { spdlog::warn("{}", text); });
            const std::string other = listDevices(driver, modules).device;
            fail("CUDA cannot be used, because {}; {}{}.", found.reason,
                 found.problems.empty() ? "choose the CPU as the device" : found.problems.front().fix,
                 other != "cpu" && other != request.text() ? ", or choose " + other : "");
        }
        steering.gpu.backend = found.gpus.back().backend;
    }
    return steeredBackend(std::move(steering));
}

BackendPtr chooseBackend(const DeviceRequest& request, int threads) {
    return chooseBackend(request, threads, [] { return detectNvidiaDriver(); }, findCudaModules());
}

BackendPtr previewBackend(const DeviceRequest& calibration) {
    return steeredBackend({calibration.text()});
}

} // namespace ws
