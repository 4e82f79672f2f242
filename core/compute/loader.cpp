#include "compute/loader.h"

#include "base/error.h"
#include "base/system.h"
#include "compute/probe.h"

#include <spdlog/spdlog.h>

#include <charconv>

namespace ws {
namespace {

constexpr std::string_view modulePrefix = "libweightscope-cuda";

std::optional<int> numberBetween(std::string_view prefix, std::string_view text, std::string_view suffix) {
    if (!text.starts_with(prefix)) {
        return std::nullopt;
    }
    int number = 0;
    const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
    const bool valid =
        error == std::errc() && number >= 0 && std::string_view(end, text.data() + text.size()) == suffix;
    return valid ? std::optional(number) : std::nullopt;
}

BackendChoice fallBack(std::string cause, std::string fix) {
    return {cpuBackend(), cause, Problem{std::move(cause), std::move(fix)}};
}

BackendChoice tryGpu(const Gpu& gpu, const NvidiaDriver& driver, const fs::path& modules) {
    const Library newest = findCudaModule(modules);
    const Library usable = findCudaModule(modules, driver.cudaVersion / 1000);
    if (!newest.found()) {
        return fallBack("this build has no CUDA module", "install the CUDA Toolkit and build again");
    }
    if (!usable.found()) {
        return fallBack(fmt::format("the driver runs CUDA up to {} and the module needs CUDA {}",
                                    formatCudaVersion(driver.cudaVersion), newest.version),
                        "update the NVIDIA driver, or build with an older CUDA Toolkit");
    }
    const SharedLibrary library(usable.path);
    const auto entry = library.function<decltype(weightscopeComputeModule)>("weightscopeComputeModule");
    if (entry == nullptr || entry()->version != wsComputeVersion) {
        return fallBack(fmt::format("the CUDA module does not load ({})",
                                    library ? "it belongs to another version of Weightscope" : library.failure()),
                        "build Weightscope again");
    }
    const BackendPtr backend = moduleBackend(*entry(), gpu.index);
    try {
        if (!agreesWithReference(*backend)) {
            return fallBack(fmt::format("the output of {} on a probe differs from the CPU's", gpu.name),
                            "report this with the output of `weightscope doctor`");
        }
    } catch (const Error& error) {
        const std::string_view message = error.what();
        return fallBack(std::string(message.substr(0, message.rfind(';'))),
                        fmt::format("free the GPU's memory, or build with CMAKE_CUDA_ARCHITECTURES={}{}",
                                    gpu.capabilityMajor, gpu.capabilityMinor));
    }
    return {backend, fmt::format("{} was detected, and its output on a probe equals the CPU's", gpu.name)};
}

BackendChoice chooseGpu(const DeviceRequest& request, const NvidiaDriver& driver, const fs::path& modules) {
    if (driver.gpus.empty() && !driver.failure.empty()) {
        return fallBack(fmt::format("the NVIDIA driver {} does not work: {}", driver.path.string(), driver.failure),
                        "install the NVIDIA driver again, and keep stub folders out of LD_LIBRARY_PATH");
    }
    BackendChoice choice{cpuBackend(), driver.path.empty()   ? "no NVIDIA driver is installed"
                                       : driver.gpus.empty() ? "the NVIDIA driver sees no GPU"
                                                             : fmt::format("there is no GPU {}", request.index)};
    for (const Gpu& gpu : driver.gpus) {
        if (request.kind == DeviceRequest::Kind::Auto || gpu.index == request.index) {
            choice = tryGpu(gpu, driver, modules);
            if (!choice.problem) {
                break;
            }
        }
    }
    return choice;
}

} // namespace

DeviceRequest DeviceRequest::parse(std::string_view text) {
    if (text == "auto" || text == "cpu") {
        return {text == "auto" ? Kind::Auto : Kind::Cpu};
    }
    if (const auto index = text == "cuda" ? 0 : numberBetween("cuda:", text, "")) {
        return {Kind::Cuda, *index};
    }
    fail<UsageError>("'{}' is not a device; use auto, cpu, cuda or cuda:N.", text);
}

Library findCudaModule(const fs::path& folder, int newestMajor) {
    Library module{"CUDA module", {}, {}};
    int best = 0;
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
        const int major = numberBetween(modulePrefix, entry.path().filename().string(), ".so").value_or(0);
        if (major > best && major <= newestMajor) {
            best = major;
            module.path = entry.path();
            module.version = std::to_string(major);
        }
    }
    return module;
}

BackendChoice chooseBackend(const DeviceRequest& request, const NvidiaDriver& driver, const fs::path& modules) {
    if (request.kind == DeviceRequest::Kind::Cpu) {
        return {cpuBackend(), "the CPU was asked for"};
    }
    BackendChoice choice = chooseGpu(request, driver, modules);
    if (request.kind == DeviceRequest::Kind::Cuda && choice.backend == cpuBackend()) {
        fail("CUDA cannot be used, because {}; {}.", choice.reason,
             choice.problem ? choice.problem->fix : "choose the CPU as the device");
    }
    return choice;
}

BackendChoice chooseBackend(const DeviceRequest& request) {
    const bool needsDriver = request.kind != DeviceRequest::Kind::Cpu;
    BackendChoice choice = chooseBackend(request, needsDriver ? detectNvidiaDriver() : NvidiaDriver(), moduleFolder());
    if (choice.problem) {
        spdlog::warn("Using the CPU, because {}; {}.", choice.problem->message, choice.problem->fix);
    }
    return choice;
}

} // namespace ws
