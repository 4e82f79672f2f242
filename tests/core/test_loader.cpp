#include "support/fake_gpu.h"

using namespace ws;
using namespace ws::test;

namespace {

WsTask nf4WorkOf(int64_t count) {
    WsTask task{};
    task.groupSize = 64;
    task.type = WsBfloat16;
    task.count = count;
    return task;
}

/// For a job that would take any CPU hours.
BackendPtr choose(const char* device, const NvidiaDriver& driver, const CudaModules& modules) {
    BackendPtr backend = chooseBackend(DeviceRequest::parse(device), 2, [driver] { return driver; }, modules);
    backend->expect(std::array{nf4WorkOf(int64_t{1} << 50)});
    return backend;
}

/// The stand-in is slower than the CPU, so `auto` that has found it says so.
bool hasFoundGpu(const Backend& backend) {
    return backend.usesGpuFor(nf4WorkOf(64)) || !backend.note().empty();
}

/// A folder in which each of these stand-ins poses as the module for a version of CUDA.
fs::path folderOf(const Bench& bench, const std::map<int, const char*>& fakes) {
    for (const auto& [major, fake] : fakes) {
        fs::create_symlink(fakeFolder(fake) / "libweightscope-cuda12.so",
                           bench.path(fmt::format("libweightscope-cuda{}.so", major)));
    }
    return bench.path("");
}

std::string moduleOfSmallGpu(const CudaModules& modules) {
    return surveyDevices(fakeDriver(), modules).gpus.at(1).module.filename();
}

} // namespace

class LoaderTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void havingNoGpuIsNoProblem() {
        const CudaModules modules = findCudaModules(fakeFolder("faithful"));
        NvidiaDriver idle = fakeDriver();
        idle.gpus.clear();
        for (const NvidiaDriver& driver : {NvidiaDriver(), idle}) {
            QVERIFY(surveyDevices(driver, modules).problems.empty());
            const BackendPtr backend = choose("auto", driver, modules);
            QVERIFY(!hasFoundGpu(*backend) && backend->warnings().empty());
            VERIFY_FAILS(choose("cuda", driver, modules), "CUDA cannot be used");
        }
    }

    void aGpuThatPassesTheProbeIsUsed() {
        const CudaModules modules = findCudaModules(fakeFolder("faithful"));
        const DeviceSurvey survey = surveyDevices(fakeDriver(), modules);
        QCOMPARE(survey.device, "cuda:0");
        QCOMPARE(survey.gpus.at(1).backend->device(), "cuda:1");
        QVERIFY(hasFoundGpu(*choose("auto", fakeDriver(), modules)));
        QVERIFY(!hasFoundGpu(*choose("cpu", fakeDriver(), modules)));
        VERIFY_FAILS(choose("cuda:2", fakeDriver(), modules), "no GPU 2");
        for (const char* wrong : {"cuda:x", "cuda:", "cuda:-1", "cuda:1x", "gpu"}) {
            VERIFY_FAILS(DeviceRequest::parse(wrong), "not a device");
        }
    }

    void onlyALongJobLooksForAGpu() {
        int searches = 0;
        const auto findDriver = [&] {
            ++searches;
            return fakeDriver();
        };
        const BackendPtr backend = chooseBackend({}, 2, findDriver, findCudaModules(fakeFolder("faithful")));
        backend->expect(std::array{nf4WorkOf(1'000'000)});
        QCOMPARE(searches, 0);
        for (int pass = 0; pass < 2; ++pass) {
            backend->expect(std::array{nf4WorkOf(int64_t{1} << 50)});
            QCOMPARE(searches, 1);
        }
    }

    void unlikeGpusAreJudgedApart() {
        const CudaModules modules = findCudaModules(fakeFolder("faithful"));
        NvidiaDriver driver = fakeDriver();
        driver.gpus.at(0).capabilityMajor = 6;
        const DeviceSurvey survey = surveyDevices(driver, modules);
        QCOMPARE(survey.device, "cuda:1");
        QCOMPARE(survey.problems.size(), 1U);
        QVERIFY(choose("auto", driver, modules)->warnings().empty());
        VERIFY_FAILS(choose("cuda", driver, modules), "Fake Large is too old for this build: it has capability 6.0");
    }

    void anUnusableGpuIsExplained_data() {
        QTest::addColumn<QByteArray>("module");
        QTest::addColumn<int>("driverVersion");
        QTest::addColumn<QString>("cause");
        QTest::addColumn<QString>("fix");
        const auto row = [](const char* module, int version, const char* cause, const char* fix) {
            QTest::newRow(module) << QByteArray(module) << version << QString(cause) << QString(fix);
        };
        row("wrong", 12040, "differs from the CPU's, in the codes of nf4", "--self-test");
        row("failing", 12040, "out of memory", "end other programs");
        row("outdated", 12040, "another version", "Weightscope again");
        row("demanding", 12040, "the module needs 8.0", "CMAKE_CUDA_ARCHITECTURES=75");
        row("dependent", 12040, "needs libout-of-reach.so", "install libout-of-reach.so");
        row("absent", 12040, "no CUDA module", "nvcc");
        row("faithful", 11080, "runs CUDA up to 11.8", "update the NVIDIA driver");
    }

    void anUnusableGpuIsExplained() {
        QFETCH(QByteArray, module);
        QFETCH(int, driverVersion);
        QFETCH(QString, cause);
        QFETCH(QString, fix);
        NvidiaDriver driver = fakeDriver();
        driver.cudaVersion = driverVersion;
        driver.gpus = {driver.gpus.at(1)};
        const CudaModules modules = findCudaModules(fakeFolder(module));
        const BackendPtr backend = choose("auto", driver, modules);
        QVERIFY(!hasFoundGpu(*backend));
        const std::string warning = backend->warnings().at(0);
        VERIFY_CONTAINS(warning.c_str(), cause);
        VERIFY_CONTAINS(warning.c_str(), fix);
        VERIFY_FAILS(choose("cuda:1", driver, modules), cause);
    }

    void theNewestModuleThatTheDriverRunsIsTaken() {
        const Bench bench;
        const fs::path folder = folderOf(bench, {{11, "faithful"}, {12, "faithful"}, {13, "faithful"}});
        QCOMPARE(moduleOfSmallGpu(findCudaModules(folder)), "libweightscope-cuda12.so");
    }

    void anOlderModuleServesAnOlderGpu() {
        const Bench bench;
        QCOMPARE(moduleOfSmallGpu(findCudaModules(folderOf(bench, {{11, "faithful"}, {12, "demanding"}}))),
                 "libweightscope-cuda11.so");
    }

    void anOverrideIsTakenWithAWarning() {
        const Bench bench;
        const fs::path folder = folderOf(bench, {{12, "faithful"}, {13, "faithful"}});
        for (const char* spelling : {"13", "13.0", "130"}) {
            QCOMPARE(moduleOfSmallGpu(findCudaModules(folder, spelling)), "libweightscope-cuda13.so");
        }
        for (const char* device : {"auto", "cpu", "cuda"}) {
            const std::string warning = choose(device, fakeDriver(), findCudaModules(folder, "12"))->warnings().at(0);
            VERIFY_CONTAINS(warning.c_str(), "unset WEIGHTSCOPE_CUDA_VERSION");
        }
        for (const char* absent : {"11", "../13", "x"}) {
            VERIFY_FAILS(choose("cuda", fakeDriver(), findCudaModules(folder, absent)), "set it to 13 or 12");
        }
    }
};

REGISTER_TEST(LoaderTest)
#include "test_loader.moc"
