#pragma once

#include "support/fixtures.h"

#include "base/system.h"

namespace ws::test {

/// An empty /proc, /sys and /etc, and no variable that bears on CUDA or Python, for as long as it lives.
class FakeMachine {
public:
    FakeMachine() {
        clearVariables();
        qputenv("WEIGHTSCOPE_SYSTEM_ROOT", folder_.path().toUtf8());
    }
    ~FakeMachine() { clearVariables(); }

    fs::path path(const std::string& name) const { return fs::path(folder_.path().toStdString()) / name; }
    void write(const std::string& name, std::string_view text) const { writeFile(path(name), text); }

    void addCard(const std::string& busId, const char* vendor, const std::string& driver,
                 const char* kind = "0x030000") const {
        const std::string device = "sys/bus/pci/devices/" + busId;
        write(device + "/class", kind);
        write(device + "/vendor", vendor);
        write(device + "/device", "0x744c\n");
        fs::remove(path(device + "/driver"));
        if (!driver.empty()) {
            fs::create_symlink("../../drivers/" + driver, path(device + "/driver"));
        }
    }

    /// From now on, the names of the driver and of NVML lead to the stand-ins.
    static bool loadDriver() {
        return SharedLibrary(fakeFolder("driver") / "libcuda.so.1") &&
               SharedLibrary(fakeFolder("nvml") / "libnvidia-ml.so.1");
    }

    static void useGpuMemory(size_t gpu, size_t gibibytes) {
        SharedLibrary("libnvidia-ml.so.1").function<void(size_t, size_t)>("fakeUseMemory")(gpu, gibibytes << 30);
    }

private:
    static void clearVariables() {
        for (const char* name :
             {"WEIGHTSCOPE_SYSTEM_ROOT", "WEIGHTSCOPE_CUDA_MODULES", "WEIGHTSCOPE_CUDA_VERSION", "CUDA_VISIBLE_DEVICES",
              "CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH",
              "BNB_CUDA_VERSION", "FAKE_CUDA_STATUS", "FAKE_CUDA_VERSION", "FAKE_CUDA_CAPABILITY_0",
              "FAKE_CUDA_CAPABILITY_1", "FAKE_NVML_STATUS", "FAKE_NVML_INSTANCES"}) {
            qunsetenv(name);
        }
    }

    QTemporaryDir folder_;
};

} // namespace ws::test
