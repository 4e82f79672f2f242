// NVML for the stand-in driver's GPUs. FAKE_NVML_STATUS is what reading memory returns. With FAKE_NVML_INSTANCES, each
// card is that many times as large as the driver says, as under MIG.

#include "gpus.h"

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstring>

namespace {

constexpr int notFound = 6;

std::array<std::atomic<size_t>, 2> used{10 * fake::gibibyte, fake::gibibyte};

size_t indexOf(void* card) {
    return static_cast<size_t>(static_cast<std::atomic<size_t>*>(card) - used.data());
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

/// Not NVML's: it lets a test change the memory in use while another thread reads it.
void fakeUseMemory(size_t gpu, size_t bytes) {
    used.at(gpu) = bytes;
}

int nvmlInit_v2() {
    return 0;
}

int nvmlSystemGetDriverVersion(char* version, unsigned size) {
    std::snprintf(version, size, "550.54.15");
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
    *count = 2;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** card) {
    *card = &used.at(1 - index);
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, void** card) {
    const char* bus = std::strchr(id, ':');
    for (size_t index = 0; bus != nullptr && index < used.size(); ++index) {
        if (std::strtoul(bus + 1, nullptr, 16) == fake::gpus.at(index).bus) {
            *card = &used.at(index);
            return 0;
        }
    }
    return notFound;
}

int nvmlDeviceGetName(void* card, char* name, unsigned size) {
    std::snprintf(name, size, "%s", fake::gpus.at(indexOf(card)).name);
    return 0;
}

int nvmlDeviceGetPciInfo_v3(void* card, void* info) {
    std::array<unsigned, 17> words{}; // 16 bytes of text, domain, bus, device, two ids, and 32 bytes of text
    words[5] = fake::gpus.at(indexOf(card)).bus;
    std::memcpy(info, words.data(), sizeof words);
    return 0;
}

int nvmlDeviceGetMemoryInfo(void* card, void* info) {
    const uint64_t total =
        fake::gpus.at(indexOf(card)).memory * static_cast<size_t>(fake::setting("FAKE_NVML_INSTANCES", 1));
    const uint64_t taken = used.at(indexOf(card));
    const std::array<uint64_t, 3> memory{total, total - taken, taken};
    std::memcpy(info, memory.data(), sizeof memory);
    return fake::setting("FAKE_NVML_STATUS", 0);
}
}
#pragma GCC visibility pop
