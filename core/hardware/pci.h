#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ws {

enum class Vendor : uint8_t { Nvidia, Amd, Intel };

const char* vendorName(Vendor vendor);

/// A GPU as the kernel sees it, with or without a driver.
struct PciCard {
    Vendor vendor;
    std::string busId;
    std::string deviceId{};     ///< Four hexadecimal digits
    std::string kernelDriver{}; ///< Such as "nouveau", or empty

    bool isForVirtualMachine() const { return kernelDriver == "vfio-pci"; }
};

/// Those of the three vendors, so not a server's or a virtual machine's display adapter.
std::vector<PciCard> findPciCards();

/// From the driver or the system's pci.ids, and else the vendor with the device's number.
std::string cardName(const PciCard& card);

} // namespace ws
