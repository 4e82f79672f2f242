#include "support/fake_machine.h"

#include "base/link_needs.h"
#include "hardware/cgroup.h"
#include "hardware/cpu.h"
#include "hardware/gpu_memory.h"
#include "hardware/libraries.h"
#include "hardware/load_problem.h"
#include "hardware/unused_gpus.h"

using namespace ws;
using namespace ws::test;

namespace {

constexpr int64_t gibibyte = int64_t{1} << 30;

QString said(const std::optional<Problem>& problem) {
    return problem ? QString::fromStdString(problem->message + "; " + problem->fix) : "no problem";
}

QStringList reasonsOf(const std::vector<UnusedGpu>& gpus) {
    QStringList reasons;
    for (const UnusedGpu& gpu : gpus) {
        reasons.append(QString::fromStdString(gpu.name + ": " + gpu.reason));
    }
    return reasons;
}

} // namespace

class HardwareTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void initTestCase() { QVERIFY(FakeMachine::loadDriver()); }

    void anAncestorsLimitHoldsInCgroupV2() {
        const FakeMachine machine;
        QCOMPARE(detectCpu().memoryBytes, physicalMemoryBytes());
        QCOMPARE(usableCores(), affinityCores());
        machine.write("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
        machine.write("proc/self/cgroup", "0::/jobs/a:b\n");
        machine.write("proc/meminfo", "MemTotal: 900000 kB\nMemAvailable:   800000 kB\n");
        machine.write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
        machine.write("sys/fs/cgroup/jobs/memory.max", "500000000\n");
        machine.write("sys/fs/cgroup/jobs/memory.current", "400000000\n");
        machine.write("sys/fs/cgroup/jobs/memory.stat", "anon 7\ninactive_file 50000000\nactive_file 20000000\n");
        machine.write("sys/fs/cgroup/jobs/a:b/cpu.max", "max 100000\n");
        machine.write("sys/fs/cgroup/jobs/a:b/memory.max", "max\n");
        machine.write("sys/fs/cgroup/other/memory.max", "1000\n");
        QCOMPARE(cgroupCores(), 3);
        QCOMPARE(detectCpu().memoryBytes, 500'000'000);
        QCOMPARE(detectCpu().availableMemoryBytes, 170'000'000);
        QCOMPARE(detectCpu().physicalMemoryBytes, physicalMemoryBytes());

        machine.write("sys/fs/cgroup/jobs/a:b/cpu.max", "50000 100000\n");
        machine.write("proc/meminfo", "MemAvailable:   1000 kB\n");
        QCOMPARE(usableCores(), 1);
        QCOMPARE(detectCpu().availableMemoryBytes, 1'024'000);
    }

    void aContainersSubtreeIsFollowedInCgroupV1() {
        const FakeMachine machine;
        machine.write("proc/self/mountinfo", "1 0 0:1 /docker/c /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                                             "2 0 0:2 /docker/c /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
                                             "3 0 0:3 /docker/c /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
        machine.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/c/task\n3:memory:/docker/c\n0::/\n");
        machine.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
        machine.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
        machine.write("sys/fs/cgroup/cpu/task/cpu.cfs_quota_us", "400000\n");
        machine.write("sys/fs/cgroup/cpu/task/cpu.cfs_period_us", "100000\n");
        machine.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
        machine.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "5000\n");
        machine.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1000\n");
        QCOMPARE(cgroupCores(), 4);
        QCOMPARE(cgroupMemory().limitBytes, 9000);
        QCOMPARE(cgroupMemory().availableBytes, 5000);
    }

    void featuresFollowEachGpusCapability() {
        const FakeMachine machine;
        for (const auto& [capability, features] :
             {std::pair{"70", 0}, {"75", 1}, {"80", 2}, {"86", 2}, {"89", 3}, {"120", 3}}) {
            qputenv("FAKE_CUDA_CAPABILITY_1", capability);
            const std::vector<Gpu> gpus = detectNvidiaDriver().gpus;
            QVERIFY(gpus.at(0).hasFp8());
            QCOMPARE(gpus.at(1).hasInt8Matmul(), features >= 1);
            QCOMPARE(gpus.at(1).hasBf16(), features >= 2);
            QCOMPARE(gpus.at(1).hasFp8(), features >= 3);
        }
    }

    void onlyAnNvidiaCardMakesAMissingDriverAProblem() {
        const FakeMachine machine;
        const auto problem = [] { return said(detectNvidiaDriver("libabsent.so.1").problem); };
        machine.addCard("0000:03:00.0", "0x1002", "amdgpu");
        machine.addCard("0000:04:00.1", "0x10de", "", "0x040300"); // A sound device
        machine.addCard("0000:05:00.0", "0x10de", "vfio-pci");
        QCOMPARE(problem(), "no problem");
        for (const auto& [driver, part] : {std::pair{"", "0000:17:00.0 has no driver; install"},
                                           {"nouveau", "nouveau driver, which has no CUDA"},
                                           {"nvidia", "libcuda.so.1 is missing"}}) {
            machine.addCard("0000:17:00.0", "0x10de", driver, "0x030200");
            VERIFY_CONTAINS(problem(), part);
        }
        machine.write(".dockerenv", "");
        VERIFY_CONTAINS(problem(), "--gpus all");
    }

    void eachStartErrorHasItsOwnFix() {
        const FakeMachine machine;
        machine.write("sys/module/nvidia/version", "535.183.01\n");
        for (const auto& [status, part] : {std::pair{"2", "ulimit -v"},
                                           {"34", "stub, not a driver"},
                                           {"46", "exclusive"},
                                           {"101", "at most once"},
                                           {"304", "sandbox"},
                                           {"802", "fabricmanager"},
                                           {"803", "kernel module (535.183.01) are of different versions; restart"},
                                           {"804", "forward compatibility"},
                                           {"805", "MPS"},
                                           {"999", "nvidia_uvm"},
                                           {"3", "(CUDA error 3); see what `nvidia-smi` says"},
                                           {"100", "no problem"}}) {
            qputenv("FAKE_CUDA_STATUS", status);
            VERIFY_CONTAINS(said(detectNvidiaDriver().problem), part);
            QVERIFY(detectNvidiaDriver().gpus.empty());
        }
        machine.addCard("0000:17:00.0", "0x10de", "");
        VERIFY_CONTAINS(said(detectNvidiaDriver().problem), "modprobe nvidia");
        machine.addCard("0000:17:00.0", "0x10de", "nvidia");
        VERIFY_CONTAINS(said(detectNvidiaDriver().problem), "/dev/nvidia*");
        qputenv("CUDA_VISIBLE_DEVICES", "");
        QCOMPARE(said(detectNvidiaDriver().problem), "no problem");
    }

    void aDamagedDriverIsNotTakenForAnAbsentOne() {
        const FakeMachine machine;
        machine.write("libcuda.so.1", "");
        VERIFY_CONTAINS(said(detectNvidiaDriver(machine.path("libcuda.so.1")).problem), "driver does not load (");
        VERIFY_CONTAINS(said(detectNvidiaDriver(fakeFolder("nvml") / "libnvidia-ml.so.1").problem), "lacks functions");
        QCOMPARE(said(detectNvidiaDriver(machine.path("absent.so.1")).problem), "no problem");
    }

    void aMissingDependencyIsNamedInAnyLanguage() {
        QCOMPARE(said(loadProblem("it", "libcupti.so.13: Kann die Shared-Object-Datei nicht öffnen: nein", "rebuild")),
                 "it needs libcupti.so.13, which the loader does not find; install libcupti.so.13, or add the folder "
                 "that holds it to LD_LIBRARY_PATH");
        QCOMPARE(said(loadProblem("it", "/a/libb.so: undefined symbol: c", "rebuild")),
                 "it does not load (/a/libb.so: undefined symbol: c); rebuild");
    }

    void hiddenAndForeignGpusAreNamed() {
        const FakeMachine machine;
        machine.addCard("0000:00:02.0", "0x8086", "i915");
        machine.addCard("0000:03:00.0", "0x1002", "amdgpu");
        machine.addCard("0000:04:00.0", "0x1a03", "ast"); // A server's console
        machine.addCard("0000:17:00.0", "0x10de", "nvidia");
        machine.addCard("0000:c5:00.0", "0x10de", "nvidia");
        machine.addCard("0000:e1:00.0", "0x10de", "nvidia"); // Another container's
        machine.write("usr/share/misc/pci.ids", "1001  Other\n\t744c  Wrong\n1002  AMD\n# Note\n\t744c  Navi 31\n");
        qputenv("CUDA_VISIBLE_DEVICES", "1");
        QCOMPARE(reasonsOf(findUnusedGpus(detectNvidiaDriver())),
                 QStringList({"Fake Large: CUDA_VISIBLE_DEVICES is '1', which hides it",
                              "Intel GPU 8086:744c: only NVIDIA GPUs are supported",
                              "AMD Navi 31: only NVIDIA GPUs are supported",
                              "NVIDIA GPU 10de:744c: the driver does not offer it to this process"}));
    }

    void freeMemoryIsThatOfTheSameCard() {
        const FakeMachine machine;
        FakeMachine::useGpuMemory(0, 10);
        FakeMachine::useGpuMemory(1, 1);
        QCOMPARE(freeMemoryOf(detectNvidiaDriver().gpus.at(0), Context::OnlyExisting), 70 * gibibyte);
        qputenv("CUDA_VISIBLE_DEVICES", "1,0");
        QCOMPARE(freeMemoryOf(detectNvidiaDriver().gpus.at(0), Context::OnlyExisting), 15 * gibibyte);
    }

    void aContextAnswersWhereNvmlCannot() {
        for (const char* variable : {"FAKE_NVML_STATUS", "FAKE_NVML_INSTANCES"}) {
            const FakeMachine machine;
            qputenv(variable, "2");
            const Gpu gpu = detectNvidiaDriver().gpus.at(1);
            QCOMPARE(freeMemoryOf(gpu, Context::MayCreate), 8 * gibibyte);
            QVERIFY2(!freeMemoryOf(gpu, Context::OnlyExisting), "the context was made anew, or never released");
        }
    }

    void thePeakOutlastsTheJobUntilTheNext() {
        const FakeMachine machine;
        FakeMachine::useGpuMemory(0, 10);
        {
            const GpuPeakWatch watch("auto");
            QTRY_COMPARE_WITH_TIMEOUT(lastJobPeaks()[0], 10 * gibibyte, 120'000);
            FakeMachine::useGpuMemory(0, 30);
            QTRY_COMPARE_WITH_TIMEOUT(lastJobPeaks()[0], 30 * gibibyte, 120'000);
            FakeMachine::useGpuMemory(0, 5);
        }
        std::ignore = GpuPeakWatch("cpu");
        QCOMPARE(lastJobPeaks().at(0), 30 * gibibyte);
        std::ignore = GpuPeakWatch("cuda:0");
        QCOMPARE(lastJobPeaks().at(0), 5 * gibibyte);
    }

    void everyCopyIsListedAndTheFirstOfANameWins() {
        const FakeMachine machine;
        const auto install = [&](const std::string& folder, const std::string& version) {
            machine.write(folder + "/libcudart.so." + version, "");
            fs::create_symlink("libcudart.so." + version,
                               machine.path(folder + "/libcudart.so." + version.substr(0, 2)));
        };
        install("first", "12.1.105");
        install("usr/lib64", "12.4.127");
        install("usr/lib64", "11.8.89");
        install("uncached", "13.0.96");
        install("home/lib64", "12.6.77");
        install("conda/lib", "12.8.90");
        install("usr/local/cuda-12.9/targets/x86_64-linux/lib", "12.9.79");
        machine.write("etc/ld.so.conf", "include ld.so.conf.d/*.conf\ninclude /etc/ld.so.conf\n");
        machine.write("etc/ld.so.conf.d/cuda.conf", "/uncached # new\n");
        qputenv("LD_LIBRARY_PATH", (machine.path("first:").string() + machine.path("first/").string()).c_str());
        qputenv("CUDA_HOME", machine.path("home").c_str());
        qputenv("CONDA_PREFIX", machine.path("conda").c_str());
        const std::vector<Library> libraries = findCudaLibraries(readLoaderPaths(), std::nullopt);
        QStringList copies;
        for (const LibraryCopy& copy : libraries.at(0).copies) {
            copies.append(QString::fromStdString(copy.version + " " + copy.source + (copy.wins ? " wins" : "")));
        }
        QCOMPARE(copies, QStringList({"12.1.105 LD_LIBRARY_PATH wins", "11.8.89 system folder wins",
                                      "12.4.127 system folder", "13.0.96 ld.so.conf, not cached", "12.6.77 CUDA_HOME",
                                      "12.8.90 CONDA_PREFIX", "12.9.79 CUDA Toolkit"}));
        QCOMPARE(libraries.at(0).version, "12.1.105");
        QVERIFY(!libraries.at(1).found());
    }

    void theCacheLeadsWhereTheLoaderWent() {
        const fs::path loaded = SharedLibrary("libz.so.1").path();
        LoaderPaths paths = readLoaderPaths();
        if (paths.cached.empty()) {
            QSKIP("This system has no ld.so.cache.");
        }
        paths.defaults.clear();
        QCOMPARE(paths.find("libz.so.1"), loaded);
    }

    void aCutOrScrambledLibraryIsHarmless() {
        const FakeMachine machine;
        const fs::path original = SharedLibrary("libz.so.1").path();
        QVERIFY(std::ranges::count(readLinkNeeds(original).libraries, "libc.so.6") == 1);
        const std::string bytes = readSystemFile(original);
        for (size_t place = 0; place < 600; place += 5) {
            machine.write("cut.so", bytes.substr(0, place));
            QVERIFY(readLinkNeeds(machine.path("cut.so")).libraries.empty());
            machine.write("scrambled.so", std::string(bytes).replace(place, 5, 5, '\xff'));
            readLinkNeeds(machine.path("scrambled.so"));
            machine.write("etc/ld.so.cache", "glibc-ld.so.cache1.1" + std::string(place, '\xff'));
            QVERIFY(readLoaderPaths().cached.empty());
        }
    }
};

REGISTER_TEST(HardwareTest)
#include "test_hardware.moc"
