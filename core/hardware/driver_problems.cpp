#include "hardware/driver_problems.h"

#include "base/system.h"
#include "base/text.h"
#include "hardware/pci.h"
#include "hardware/system_files.h"

#include <fmt/format.h>

namespace ws {
namespace {

// Values of CUresult, repeated here so that building needs no CUDA Toolkit.
constexpr int outOfMemory = 2;
constexpr int stubLibrary = 34;
constexpr int deviceUnavailable = 46;
constexpr int noDevice = 100;
constexpr int invalidDevice = 101;
constexpr int operatingSystem = 304;
constexpr int systemNotReady = 802;
constexpr int driverMismatch = 803;
constexpr int compatibilityUnsupported = 804;
constexpr int mpsConnectionFailed = 805;
constexpr int unknownError = 999;

std::string kernelModuleVersion() {
    return readSmallFile(systemPath("/sys/module/nvidia/version"));
}

std::string libraryVersion(const fs::path& library) {
    constexpr std::string_view prefix = "libcuda.so.";
    const std::string name = realPath(library).filename();
    const std::string version = name.starts_with(prefix) ? name.substr(prefix.size()) : "";
    // Under WSL the file is libcuda.so.1.1.
    return versionParts(version) >= std::vector<int64_t>{100} ? version : "";
}

bool isInContainer() {
    return isFile(systemPath("/.dockerenv")) || isFile(systemPath("/run/.containerenv"));
}

std::optional<PciCard> firstNvidiaCard() {
    for (const PciCard& card : findPciCards()) {
        if (card.vendor == Vendor::Nvidia && !card.isForVirtualMachine()) {
            return card;
        }
    }
    return std::nullopt;
}

Problem unreachableCardProblem(const PciCard& card, bool hasLibrary) {
    const std::string subject = "the NVIDIA GPU at " + card.busId;
    if (card.kernelDriver == "nouveau") {
        return {subject + " is run by the nouveau driver, which has no CUDA",
                "install NVIDIA's own driver, and restart the machine"};
    }
    if (card.kernelDriver.empty()) {
        return hasLibrary ? Problem{subject + " has no driver, since NVIDIA's kernel module is not loaded",
                                    "run `sudo modprobe nvidia`; if that fails, install the driver for this kernel, "
                                    "signed if Secure Boot is on"}
                          : Problem{subject + " has no driver", "install the NVIDIA driver, and restart the machine"};
    }
    if (isInContainer()) {
        return {subject + " was not passed to this container",
                "start the container with `--gpus all`, which needs the NVIDIA Container Toolkit"};
    }
    return hasLibrary ? Problem{subject + " is not open to this process",
                                "check that /dev/nvidia* can be read and written, and that a batch job asks for a GPU"}
                      : Problem{subject + " has its kernel module, but the driver's libcuda.so.1 is missing",
                                "install the driver's compute library, such as libcuda1 or libnvidia-compute"};
}

Problem mismatchProblem(const fs::path& library) {
    const auto told = [](const std::string& version) { return version.empty() ? "" : " (" + version + ")"; };
    return {fmt::format("the NVIDIA driver's library{} and its kernel module{} are of different versions",
                        told(libraryVersion(library)), told(kernelModuleVersion())),
            "restart the machine, as is needed after a driver update"};
}

Problem otherStartProblem(int status, const fs::path& library) {
    const auto failed = [&](std::string_view cause, const char* fix) {
        return Problem{fmt::format("the NVIDIA driver did not start{} (CUDA error {})", cause, status), fix};
    };
    switch (status) {
    case outOfMemory:
        return failed(", for lack of memory",
                      "raise any limit on address space (`ulimit -v`), or close other programs");
    case deviceUnavailable:
        return failed(", as the GPU is busy or in exclusive mode", "see with `nvidia-smi` which program holds it");
    case invalidDevice:
        return failed(", as a device's number is wrong", "name each GPU at most once in CUDA_VISIBLE_DEVICES");
    case operatingSystem:
        return failed(", as the system refused it a call", "allow /dev/nvidia* in the sandbox or container");
    case systemNotReady:
        return failed(", as the NVSwitch fabric is not ready", "start nvidia-fabricmanager, of the driver's version");
    case compatibilityUnsupported:
        return {fmt::format("the library {} is for forward compatibility, which this GPU lacks", library.string()),
                "take its folder out of the loader's path, or restart the machine if the driver was just updated"};
    case mpsConnectionFailed:
        return failed(", as it cannot reach the MPS server", "restart MPS, or unset CUDA_MPS_PIPE_DIRECTORY");
    case unknownError:
        return failed(", as often happens after a suspend",
                      "run `sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm`, or restart the machine");
    default:
        return failed("", "see what `nvidia-smi` says, and restart the machine or install the driver again");
    }
}

} // namespace

std::optional<Problem> missingDriverProblem() {
    const std::optional<PciCard> card = firstNvidiaCard();
    return card ? std::optional(unreachableCardProblem(*card, false)) : std::nullopt;
}

std::optional<Problem> startProblem(int status, const fs::path& library) {
    // Stubs older than that status return -1.
    if (status == stubLibrary || realPath(library).parent_path().filename() == "stubs") {
        return Problem{fmt::format("the library {} is the CUDA Toolkit's stub, not a driver", library.string()),
                       "take its folder out of LD_LIBRARY_PATH or delete that file, and install the NVIDIA driver if "
                       "there is none"};
    }
    if (status == noDevice) {
        const std::optional<PciCard> card = firstNvidiaCard();
        const bool isHidden = card && card->kernelDriver == "nvidia" && variableIfSet("CUDA_VISIBLE_DEVICES");
        return card && !isHidden ? std::optional(unreachableCardProblem(*card, true)) : std::nullopt;
    }
    return status == driverMismatch ? mismatchProblem(library) : otherStartProblem(status, library);
}

std::string driverVersion(const fs::path& library) {
    const std::string version = libraryVersion(library);
    return version.empty() ? kernelModuleVersion() : version;
}

} // namespace ws
