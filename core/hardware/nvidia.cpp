#include "hardware/nvidia.h"

#include "base/system.h"
#include "base/text.h"
#include "hardware/driver_problems.h"
#include "hardware/load_problem.h"
#include "hardware/system_files.h"

#include <fmt/format.h>

#include <array>

namespace ws {
namespace {

// Constants of the driver API, repeated here so that building needs no CUDA Toolkit.
constexpr int success = 0;
constexpr int attributeCapabilityMajor = 75;
constexpr int attributeCapabilityMinor = 76;

struct DriverApi {
    explicit DriverApi(const SharedLibrary& library)
        : init(library.function<int(unsigned)>("cuInit")), version(library.function<int(int*)>("cuDriverGetVersion")),
          count(library.function<int(int*)>("cuDeviceGetCount")),
          device(library.function<int(int*, int)>("cuDeviceGet")),
          name(library.function<int(char*, int, int)>("cuDeviceGetName")),
          attribute(library.function<int(int*, int, int)>("cuDeviceGetAttribute")),
          memory(library.function<int(size_t*, int)>("cuDeviceTotalMem_v2")),
          busId(library.function<int(char*, int, int)>("cuDeviceGetPCIBusId")) {}

    bool complete() const { return init && version && count && device && name && attribute && memory; }

    int (*init)(unsigned);
    int (*version)(int*);
    int (*count)(int*);
    int (*device)(int*, int);
    int (*name)(char*, int, int);
    int (*attribute)(int*, int, int);
    int (*memory)(size_t*, int);
    int (*busId)(char*, int, int);
};

std::optional<Gpu> describeGpu(const DriverApi& api, int index) {
    Gpu gpu;
    int device = 0;
    size_t memory = 0;
    std::array<char, 256> name{};
    if (api.device(&device, index) != success || api.name(name.data(), name.size() - 1, device) != success ||
        api.attribute(&gpu.capabilityMajor, attributeCapabilityMajor, device) != success ||
        api.attribute(&gpu.capabilityMinor, attributeCapabilityMinor, device) != success ||
        api.memory(&memory, device) != success) {
        return std::nullopt;
    }
    gpu.index = index;
    gpu.name = name.data();
    gpu.memoryBytes = static_cast<int64_t>(memory);
    if (api.busId != nullptr && api.busId(name.data(), name.size() - 1, device) == success) {
        gpu.busId = lowerCase(name.data());
    }
    return gpu;
}

} // namespace

NvidiaDriver detectNvidiaDriver(const std::string& library) {
    NvidiaDriver driver;
    const SharedLibrary loaded(library);
    if (!loaded) {
        const bool isAbsent =
            loaded.failure().starts_with(library + ": ") && (!contains(library, "/") || !isFile(library));
        driver.problem =
            isAbsent ? missingDriverProblem() : loadProblem("the NVIDIA driver", loaded.failure(), reinstallDriver);
        return driver;
    }
    driver.path = loaded.path();
    driver.version = driverVersion(driver.path);
    const auto refuse = [&](const std::string& cause) {
        driver.problem = {fmt::format("the NVIDIA driver {} does not work: {}", driver.path.string(), cause),
                          reinstallDriver};
    };
    const DriverApi api(loaded);
    if (!api.complete()) {
        refuse("it lacks functions that every driver has");
        return driver;
    }
    if (int version = 0; api.version(&version) == success) {
        driver.cudaVersion = version;
    }
    int count = 0;
    int status = api.init(0);
    status = status == success ? api.count(&count) : status;
    if (status != success) {
        driver.problem = startProblem(status, driver.path);
        return driver;
    }
    for (int index = 0; index < count; ++index) {
        if (const auto gpu = describeGpu(api, index)) {
            driver.gpus.push_back(*gpu);
        } else {
            refuse(fmt::format("it cannot describe GPU {}", index));
        }
    }
    return driver;
}

std::string formatCudaVersion(int version) {
    return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

} // namespace ws
