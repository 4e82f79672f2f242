// An NVIDIA driver with two unlike GPUs. FAKE_CUDA_STATUS is what starting it returns.

#include <cstdio>
#include <cstdlib>

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) {
    const char* status = std::getenv("FAKE_CUDA_STATUS");
    return status != nullptr ? std::atoi(status) : 0;
}

int cuDriverGetVersion(int* version) {
    *version = 12040;
    return 0;
}

int cuDeviceGetCount(int* count) {
    *count = 2;
    return 0;
}

int cuDeviceGet(int* device, int index) {
    *device = index;
    return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
    std::snprintf(name, static_cast<size_t>(size), "%s", device == 0 ? "Fake Large" : "Fake Small");
    return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
    constexpr int capabilityMajor = 75;
    const int capability = device == 0 ? 90 : 75;
    *value = attribute == capabilityMajor ? capability / 10 : capability % 10;
    return 0;
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
    *bytes = size_t{device == 0 ? 80U : 16U} << 30;
    return 0;
}
}
#pragma GCC visibility pop
