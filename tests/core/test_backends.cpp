#include "support/fake_gpu.h"
#include "support/simd.h"

#include "base/text.h"
#include "compute/probe.h"
#include "compute/reference.h"
#include "compute/steering.h"

#include <QRegularExpression>

#include <set>
#include <thread>

using namespace ws;
using namespace ws::test;

namespace {

const Codec& codecNamed(std::string_view name) {
    return *std::ranges::find(codecs(), name, &Codec::name);
}

void verifyEveryCodec(const Backend& backend) {
    const Bench bench;
    for (const Codec& codec : codecs()) {
        const Agreement comparison = compareFully(bench.job, backend, codec);
        QVERIFY(comparison.cases > 30);
        QCOMPARE(join(comparison.differences, "; ").c_str(), QString());
    }
}

/// Runs one task, and says how its result differs from the reference's.
std::string_view differenceOf(const Backend& backend, std::string_view codec = "q4_k") {
    static const TrialValues values(ordinaryValues(8192), WsBfloat16);
    Trial expected(values.taskFor(codecNamed(codec), 8192));
    Trial found(values.taskFor(codecNamed(codec), 8192));
    expected.runOn(*referenceBackend());
    found.runOn(backend);
    return expected.differenceFrom(found);
}

/// The CPU, with `alter` applied to what it writes.
class Altered final : public Backend {
public:
    explicit Altered(std::function<void(const WsTask&, TaskResult&)> alter) : alter_(std::move(alter)) {}

    std::string device() const override { return "altered"; }
    TaskResult run(const WsTask& task) const override {
        TaskResult result = referenceBackend()->run(task);
        alter_(task, result);
        return result;
    }

private:
    std::function<void(const WsTask&, TaskResult&)> alter_;
};

/// Answers after `pause` without doing anything.
class Idle final : public Backend {
public:
    explicit Idle(std::chrono::milliseconds pause) : pause_(pause) {}

    std::string device() const override { return "idle"; }
    TaskResult run(const WsTask& /*task*/) const override {
        std::this_thread::sleep_for(pause_);
        return {true, true};
    }

private:
    std::chrono::milliseconds pause_;
};

std::optional<fs::path> builtModule() {
    const CudaModules modules = findCudaModules(moduleFolder());
    return modules.files.empty() ? std::nullopt : std::optional(modules.files.front().path);
}

} // namespace

class BackendsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void theCpuEqualsTheReference() {
        verifyEveryCodec(*cpuBackend());
        forEachSimdTarget([] { QCOMPARE(probeDifference(*referenceBackend()), ""); });
    }

    void theCudaSourceEqualsTheReferenceOnTheHost() { verifyEveryCodec(*FakeGpu().backend(1)); }

    void theProbeNoticesEachKindOfOutput() {
        const auto probe = [](const char* codec, const auto& alter) {
            return QString::fromStdString(probeDifference(Altered([&](const WsTask& task, TaskResult& result) {
                if (codecOf(task).name == codec) {
                    alter(task, result);
                }
            })));
        };
        const auto flipCode = [](const WsTask& task, TaskResult&) { task.codes[100] ^= 1; };
        const auto raise = [](float& value) { value = std::nextafter(value, INFINITY); };
        VERIFY_CONTAINS(probe("q5_1", flipCode), "codes of q5_1");
        VERIFY_CONTAINS(probe("histogram", flipCode), "counts of histogram");
        VERIFY_CONTAINS(probe("fp8", [&](const WsTask& task, TaskResult&) { raise(task.scales[1]); }), "scales of fp8");
        VERIFY_CONTAINS(probe("fp4", [&](const WsTask& task, TaskResult&) { raise(task.errorSums[4].squares); }),
                        "error of fp4");
        VERIFY_CONTAINS(probe("int8", [](const WsTask&, TaskResult& result) { result.fits = true; }),
                        "refusal of int8");
    }

    void lanesServeManyThreadsAndAreReleased() {
        const FakeGpu gpu;
        const Bench bench(5);
        BackendPtr backend = gpu.backend();
        std::atomic<int> wrong = 0;
        bench.job.forEach(200, [&](int64_t item) {
            wrong += differenceOf(*backend, codecs()[static_cast<size_t>(item) % codecs().size()].name).empty() ? 0 : 1;
        });
        QCOMPARE(wrong.load(), 0);
        constexpr int heldByALane = 3;
        QVERIFY(gpu.held() >= heldByALane && gpu.held() <= 5 * heldByALane);
        backend.reset();
        QCOMPARE(gpu.held(), 0);
    }

    void theCpuTakesOverWhicheverCallFails() {
        const FakeGpu gpu;
        std::set<std::string> devices;
        for (int call = 0; !devices.contains("cuda:0"); ++call) {
            gpu.failFrom(call);
            BackendPtr backend = steeredBackend({.gpu = {gpu.backend()}});
            for (int task = 0; task < 3; ++task) {
                QCOMPARE(differenceOf(*backend), "");
            }
            QCOMPARE(backend->warnings().size(), backend->device() == "cuda:0" ? 0U : 1U);
            devices.insert(backend->device());
            backend.reset();
            QCOMPARE(gpu.held(), 0);
        }
        QCOMPARE(devices, (std::set<std::string>{"cpu", "cuda:0+cpu", "cuda:0"}));
    }

    void aGpuThatGoesWrongLaterFailsTheJob() {
        const FakeGpu gpu;
        gpu.corruptFrom(5);
        const BackendPtr backend = steeredBackend({.gpu = {gpu.backend()}});
        VERIFY_FAILS(
            for (int task = 0; task < 100; ++task) { differenceOf(*backend); }, "disagree on the codes of q4_k");
    }

    void eachTypeGoesWhereItIsPreferred() {
        int questions = 0;
        const auto prefersSearches = [&](const Backend&, const Codec& codec, WsValueType) {
            ++questions;
            return codec.name == "q4_k";
        };
        const BackendPtr backend = steeredBackend({.gpu = {FakeGpu().backend()}, .prefersGpu = prefersSearches});
        differenceOf(*backend, "q8_0");
        differenceOf(*backend, "q8_0");
        QCOMPARE(backend->device(), "cpu");
        differenceOf(*backend, "q4_k");
        QCOMPARE(backend->device(), "cuda:0+cpu");
        QCOMPARE(questions, 2);
        QVERIFY(backend->warnings().empty());
    }

    void theFasterIsPreferred() {
        using namespace std::chrono_literals;
        QVERIFY(whereFaster(2)(Idle(0ms), codecNamed("q4_k"), WsBfloat16));
        QVERIFY(!whereFaster(2)(Idle(500ms), codecNamed("q8_0"), WsBfloat16));
    }

    void theBuiltModuleLoadsAndFailsCleanly() {
        const std::optional<fs::path> path = builtModule();
        if (!path) {
            QSKIP("This build has no CUDA module.");
        }
        const SharedLibrary library(*path);
        const auto entry = library.function<decltype(weightscopeComputeModule)>("weightscopeComputeModule");
        QVERIFY2(entry != nullptr, library.failure().c_str());
        QCOMPARE(entry()->version, wsComputeVersion);
        VERIFY_FAILS(probeDifference(*moduleBackend(*entry(), 999)), "cuda:999 failed");
    }

    /// Instructions that name their rounding are never fused, not even by the driver.
    void theBuiltKernelsRoundAsTheCpuDoes() {
        const std::optional<fs::path> path = builtModule();
        if (!path) {
            QSKIP("This build has no CUDA module.");
        }
        const QString bytes = QString::fromLatin1(QByteArray::fromStdString(readTextFile(*path)));
        if (!bytes.contains(".target sm_")) {
            QSKIP("This CUDA module was built without PTX.");
        }
        QVERIFY(bytes.contains("mul.rn.f32") && bytes.contains("div.rn.f32"));
        const QRegularExpression inexact(R"(\b(fma|mad)\.\w+\.f32|\b(mul|add|sub)\.f32|\.(ftz|approx|full)\.f32)");
        QCOMPARE(inexact.match(bytes).captured(), "");
    }

    void aRealGpuEqualsTheReference() {
        if (!fs::exists("/dev/nvidiactl") || !builtModule()) {
            QSKIP("This needs an NVIDIA GPU and the CUDA module.");
        }
        const NvidiaDriver driver = detectNvidiaDriver();
        if (driver.gpus.empty()) {
            QSKIP("The NVIDIA driver offers no GPU; see `weightscope doctor`.");
        }
        for (const GpuVerdict& verdict : surveyDevices(driver, findCudaModules()).gpus) {
            QVERIFY2(verdict.backend, verdict.problem.message.c_str());
            verifyEveryCodec(*verdict.backend);
        }
    }
};

REGISTER_TEST(BackendsTest)
#include "test_backends.moc"
