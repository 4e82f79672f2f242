#include "compute/loader.h"

#include "base/error.h"
#include "base/system.h"
#include "compute/probe.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

namespace ws {
namespace {

GpuVerdict tryModule(const Gpu& gpu, const CudaModuleFile& file) {
    const auto refuse = [&](std::string cause, std::string fix) {
        return GpuVerdict{gpu, nullptr, {}, {std::move(cause), std::move(fix)}};
    };
    const SharedLibrary library(file.path);
    const auto entry = library.function<decltype(weightscopeComputeModule)>("weightscopeComputeModule");
    if (entry == nullptr || entry()->version != wsComputeVersion) {
        return refuse(fmt::format("the CUDA module does not load ({})",
                                  library ? "it belongs to another version of Weightscope" : library.failure()),
                      "build Weightscope again");
    }
    const BackendPtr backend = moduleBackend(*entry(), gpu.index);
    try {
        if (!agreesWithReference(*backend)) {
            return refuse(fmt::format("the output of {} on a probe differs from the CPU's", gpu.name),
                          "report this with the output of `weightscope doctor`");
        }
    } catch (const Error& error) {
        const std::string_view message = error.what();
        return refuse(std::string(message.substr(0, message.rfind(';'))), "free the GPU's memory");
    }
    return {gpu, backend, file.path};
}

GpuVerdict judge(const Gpu& gpu, const NvidiaDriver& driver, const CudaModules& modules) {
    const CudaModules::Candidates candidates = modules.candidatesFor(driver.cudaVersion);
    GpuVerdict verdict{gpu, nullptr, {}, candidates.whyNone};
    for (size_t rank = 0; rank < candidates.files.size() && !verdict.backend; ++rank) {
        if (GpuVerdict tried = tryModule(gpu, candidates.files[rank]); rank == 0 || tried.backend) {
            verdict = std::move(tried);
        }
    }
    return verdict;
}

/// Judges the GPUs that `request` may use, until one works or, with `isThorough`, to the last.
DeviceSurvey survey(const DeviceRequest& request, const NvidiaDriver& driver, const CudaModules& modules,
                    bool isThorough) {
    DeviceSurvey found{{},
                       "cpu",
                       driver.path.empty()   ? "no NVIDIA driver is installed"
                       : driver.gpus.empty() ? "the NVIDIA driver sees no GPU"
                                             : fmt::format("there is no GPU {}", request.index),
                       {}};
    if (driver.problem) {
        found.problems.push_back(*driver.problem);
    }
    for (const Gpu& gpu : driver.gpus) {
        const bool isWanted = request.kind == DeviceRequest::Kind::Auto || gpu.index == request.index;
        if (!isWanted || (found.device != "cpu" && !isThorough)) {
            continue;
        }
        const GpuVerdict& verdict = found.gpus.emplace_back(judge(gpu, driver, modules));
        if (verdict.backend && found.device == "cpu") {
            found.device = verdict.backend->device();
            found.reason = fmt::format("{} was detected, and its output on a probe equals the CPU's", gpu.name);
        } else if (!verdict.backend && std::ranges::count(found.problems, verdict.problem) == 0) {
            found.problems.push_back(verdict.problem);
        }
    }
    if (found.device == "cpu" && !found.problems.empty()) {
        found.reason = found.problems.front().message;
    }
    return found;
}

} // namespace

DeviceRequest DeviceRequest::parse(std::string_view text) {
    if (text == "auto" || text == "cpu" || text == "cuda") {
        return {text == "auto" ? Kind::Auto : text == "cpu" ? Kind::Cpu : Kind::Cuda};
    }
    if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
        int index = 0;
        const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), index);
        if (error == std::errc() && index >= 0 && end == text.data() + text.size()) {
            return {Kind::Cuda, index};
        }
    }
    fail<UsageError>("'{}' is not a device; use auto, cpu, cuda or cuda:N.", text);
}

DeviceSurvey surveyDevices(const NvidiaDriver& driver, const CudaModules& modules) {
    DeviceSurvey found = survey({}, driver, modules, true);
    if (const std::optional<Problem> overridden = modules.overrideWarning()) {
        found.problems.push_back(*overridden);
    }
    return found;
}

BackendPtr chooseBackend(const DeviceRequest& request, int /*threads*/, const NvidiaDriver& driver,
                         const CudaModules& modules) {
    if (request.kind == DeviceRequest::Kind::Cpu) {
        return cpuBackend();
    }
    const DeviceSurvey found = survey(request, driver, modules, false);
    if (found.device != "cpu") {
        return found.gpus.back().backend;
    }
    if (request.kind == DeviceRequest::Kind::Cuda) {
        fail("CUDA cannot be used, because {}; {}.", found.reason,
             found.problems.empty() ? "choose the CPU as the device" : found.problems.front().fix);
    }
    for (const Problem& problem : found.problems) {
        spdlog::warn("Using the CPU, because {}; {}.", problem.message, problem.fix);
    }
    return cpuBackend();
}

BackendPtr chooseBackend(const DeviceRequest& request, int threads) {
    const bool needsDriver = request.kind != DeviceRequest::Kind::Cpu;
    return chooseBackend(request, threads, needsDriver ? detectNvidiaDriver() : NvidiaDriver(), findCudaModules());
}

} // namespace ws
