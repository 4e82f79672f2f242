#include "inference/placement.h"

#include "base/system.h"
#include "compute/cpu/matrix_product.h"
#include "hardware/cpu.h"
#include "hardware/gpu_memory.h"

namespace ws {
namespace {

constexpr double operationsPerCoreSecond = 5e10;
/// Loading LibTorch's CUDA library, and starting the driver and cuBLAS.
constexpr double engineStartSeconds = 2;

/// A process pays for that once.
std::atomic<bool> hasStartedGpu = false;

Placement onFirstUsableGpu(const Engine& engine, const RunSettings& settings) {
    const DeviceRequest& request = settings.device;
    const NvidiaDriver driver = detectNvidiaDriver();
    std::optional<Problem> problem = driver.problem;
    for (const Gpu& gpu : driver.gpus) {
        if (request.kind == DeviceRequest::Kind::Cuda && gpu.index != request.index) {
            continue;
        }
        problem = engine.startGpu(gpu.index);
        if (!problem) {
            hasStartedGpu = true;
            return {gpu.index, freeMemoryOf(gpu, Context::MayCreate).value_or(0), gpu.capabilityMajor >= 8};
        }
    }
    if (request.kind == DeviceRequest::Kind::Cuda && !settings.fallsBackToCpu) {
        const Problem why =
            problem.value_or(Problem{fmt::format("there is no GPU {}", request.index), "choose the CPU as the device"});
        fail("CUDA cannot be used, because {}; {}.", why.message, why.fix);
    }
    Placement placement;
    if (problem) {
        placement.warnings.push_back(gpuUnavailableText(*problem));
    }
    return placement;
}

bool wantsGpu(const Job& job, const DeviceRequest& request, double operations) {
    return request.kind == DeviceRequest::Kind::Auto
               ? isWorthStartingGpu(operations / operationsPerCoreSecond / job.threads(),
                                    hasStartedGpu ? engineStartSeconds / 10 : engineStartSeconds)
               : request.kind == DeviceRequest::Kind::Cuda;
}

RunPrecision precisionOn(const Placement& placement, RunPrecision wanted, double operations) {
    const bool isCpu = placement.device == wsCpu;
    const bool hasBfloat16 = isCpu ? cpuMultipliesBfloat16() : placement.hasBfloat16;
    if (wanted == RunPrecision::Fastest) {
        const std::string stated = environmentVariable("WEIGHTSCOPE_DTYPE");
        wanted = stated.empty() ? wanted : parsePrecision(stated);
        // Even where the device only imitates it.
        if (wanted == RunPrecision::BFloat16) {
            return wanted;
        }
    }
    if (wanted == RunPrecision::Fastest) {
        const bool isBrief = isCpu && operations < 5 * operationsPerCoreSecond;
        return isBrief                        ? RunPrecision::Float32
               : hasBfloat16                  ? RunPrecision::BFloat16
               : isCpu && cpu::prefersInt16() ? RunPrecision::Int16
                                              : RunPrecision::Float32;
    }
    const bool canMultiply = wanted == RunPrecision::Int16 ? isCpu && cpu::multipliesInt16() : hasBfloat16;
    return canMultiply ? wanted : RunPrecision::Float32;
}

} // namespace

void runInSession(Job& job, const RunSettings& settings, double operations, const std::function<void(Session&)>& work) {
    job.beginStage("Starting LibTorch", 0);
    const auto start = std::chrono::steady_clock::now();
    const Engine engine(moduleFolder());
    useArrayApi(engine.arrays());
    Placement placement = wantsGpu(job, settings.device, operations) ? onFirstUsableGpu(engine, settings) : Placement();
    while (true) {
        placement.precision = precisionOn(placement, settings.precision, operations);
        try {
            Session session(job, engine, settings, placement, start);
            work(session);
            return;
        } catch (const GpuOutOfMemory&) {
            if (placement.device == wsCpu) {
                throw;
            }
        }
        if (std::exchange(placement.isShortOfMemory, true)) {
            placement = {.warnings = {"The GPU's memory ran out even with small batches, so the CPU is used."}};
        }
    }
}

} // namespace ws
