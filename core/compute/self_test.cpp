#include "compute/self_test.h"

#include "compute/cpu/kernels.h"
#include "compute/throughput.h"

namespace ws {
namespace {

BackendTest testOf(Job& job, const Backend& backend, std::string name) {
    constexpr std::chrono::milliseconds duration(100);
    BackendTest test{backend.device(), std::move(name)};
    job.beginStage("Testing", std::ssize(codecs()));
    try {
        for (const Codec& codec : codecs()) {
            Agreement comparison = compareFully(job, backend, codec);
            const double rate = throughputOf(backend, codec, WsBfloat16, job.threads(), duration);
            test.rows.push_back({codec.name, std::move(comparison), rate});
            job.advance(1);
        }
    } catch (const DeviceFailure& failure) {
        test.failure = failure.what();
    }
    return test;
}

} // namespace

bool BackendTest::passed() const {
    return failure.empty() &&
           std::ranges::all_of(rows, [](const Row& row) { return row.comparison.differences.empty(); });
}

std::vector<BackendTest> selfTest(Job& job, const NvidiaDriver& driver, const CudaModules& modules) {
    std::vector<BackendTest> tests{testOf(job, *cpuBackend(), cpu::simdTarget())};
    if (driver.problem) {
        tests.push_back({"cuda", "the NVIDIA driver", {}, driver.problem->message});
    }
    for (const GpuVerdict& verdict : surveyDevices(driver, modules).gpus) {
        tests.push_back(verdict.loaded ? testOf(job, *verdict.loaded, verdict.gpu.name)
                                       : BackendTest{fmt::format("cuda:{}", verdict.gpu.index),
                                                     verdict.gpu.name,
                                                     {},
                                                     verdict.problem.message});
    }
    return tests;
}

} // namespace ws
