// An NVIDIA driver with two unlike GPUs. It follows CUDA_VISIBLE_DEVICES and these variables:
//   FAKE_CUDA_STATUS                                 what starting it returns
//   FAKE_CUDA_VERSION                                the newest CUDA that it runs, such as 11080
//   FAKE_CUDA_CAPABILITY_0, FAKE_CUDA_CAPABILITY_1   such as 61

#include "gpus.h"

#include <atomic>
#include <cstdio>
#include <sstream>
#include <vector>

namespace {

constexpr int invalidValue = 1;
constexpr int noDevice = 100;
constexpr int invalidDevice = 101;
constexpr int invalidContext = 201;

/// A context is the count of its users.
std::array<std::atomic<int>, 2> contexts;
thread_local std::atomic<int>* current = nullptr;

/// As in the real driver, the list ends at the first entry that names no GPU.
std::vector<int> visibleGpus() {
    const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
    std::istringstream list(variable != nullptr ? variable : "0,1");
    std::vector<int> visible;
    for (std::string entry; std::getline(list, entry, ',') && (entry == "0" || entry == "1");) {
        visible.push_back(entry[0] - '0');
    }
    return visible;
}

const fake::Gpu& gpuOf(int device) {
    return fake::gpus.at(static_cast<size_t>(device));
}

std::atomic<int>& contextOf(int device) {
    return contexts.at(static_cast<size_t>(device));
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) {
    const int status = fake::setting("FAKE_CUDA_STATUS", 0);
    return status == 0 && visibleGpus().empty() ? noDevice : status;
}

int cuDriverGetVersion(int* version) {
    *version = fake::setting("FAKE_CUDA_VERSION", 12040);
    return 0;
}

int cuDeviceGetCount(int* count) {
    *count = static_cast<int>(visibleGpus().size());
    return 0;
}

int cuDeviceGet(int* device, int index) {
    const std::vector<int> visible = visibleGpus();
    if (static_cast<size_t>(index) >= visible.size()) {
        return invalidDevice;
    }
    *device = visible[static_cast<size_t>(index)];
    return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
    std::snprintf(name, static_cast<size_t>(size), "%s", gpuOf(device).name);
    return 0;
}

int cuDeviceGetPCIBusId(char* id, int size, int device) {
    std::snprintf(id, static_cast<size_t>(size), "0000:%02X:00.0", gpuOf(device).bus);
    return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
    constexpr int capabilityMajor = 75;
    constexpr int capabilityMinor = 76;
    const int capability =
        fake::setting(device == 0 ? "FAKE_CUDA_CAPABILITY_0" : "FAKE_CUDA_CAPABILITY_1", gpuOf(device).capability);
    *value = attribute == capabilityMajor ? capability / 10 : capability % 10;
    return attribute == capabilityMajor || attribute == capabilityMinor ? 0 : invalidValue;
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
    *bytes = gpuOf(device).memory;
    return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* isActive) {
    *flags = 0;
    *isActive = contextOf(device) > 0 ? 1 : 0;
    return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
    ++contextOf(device);
    *context = &contextOf(device);
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    --contextOf(device);
    return 0;
}

int cuCtxPushCurrent_v2(void* context) {
    current = static_cast<std::atomic<int>*>(context);
    return 0;
}

int cuCtxPopCurrent_v2(void** context) {
    *context = current;
    current = nullptr;
    return 0;
}

/// Half is free, unlike in NVML's answer, so that tests can tell who was asked.
int cuMemGetInfo_v2(size_t* free, size_t* total) {
    if (current == nullptr) {
        return invalidContext;
    }
    *total = gpuOf(static_cast<int>(current - contexts.data())).memory;
    *free = *total / 2;
    return 0;
}
}
#pragma GCC visibility pop
