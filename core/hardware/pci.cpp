#include "hardware/pci.h"

#include "base/text.h"
#include "hardware/system_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace ws {
namespace {

struct KnownVendor {
    const char* name;
    std::string_view id;
};

constexpr std::array<KnownVendor, 3> vendors{{{"NVIDIA", "10de"}, {"AMD", "1002"}, {"Intel", "8086"}}};

/// The digits of a file such as "0x10de".
std::string hexDigits(const fs::path& file) {
    const std::string text = readSmallFile(file);
    return text.starts_with("0x") ? text.substr(2) : "";
}

/// In pci.ids a vendor's line is followed by its devices', each indented by a tab.
std::string nameInDatabase(const std::string& database, std::string_view vendorId, const std::string& deviceId) {
    bool isOurVendor = false;
    for (const std::string& line : split(database, '\n')) {
        if (isOurVendor && line.starts_with("\t" + deviceId + " ")) {
            return trimmed(line.substr(deviceId.size() + 1));
        }
        if (!line.empty() && line[0] != '\t' && line[0] != '#') {
            isOurVendor = line.starts_with(vendorId);
        }
    }
    return "";
}

} // namespace

const char* vendorName(Vendor vendor) {
    return vendors.at(static_cast<size_t>(vendor)).name;
}

std::vector<PciCard> findPciCards() {
    std::vector<PciCard> cards;
    for (const fs::path& device : entriesOf(systemPath("/sys/bus/pci/devices"))) {
        // Class 03 is a display controller. AMD's Instinct cards are of class 12, accelerators.
        const std::string kind = hexDigits(device / "class").substr(0, 2);
        if (kind != "03" && kind != "12") {
            continue;
        }
        const auto* known = std::ranges::find(vendors, hexDigits(device / "vendor"), &KnownVendor::id);
        const auto vendor = static_cast<Vendor>(known - vendors.begin());
        if (known != vendors.end() && (kind == "03" || vendor == Vendor::Amd)) {
            std::error_code unbound;
            cards.push_back({vendor, device.filename(), hexDigits(device / "device"),
                             fs::read_symlink(device / "driver", unbound).filename()});
        }
    }
    return cards;
}

std::string cardName(const PciCard& card) {
    const KnownVendor& vendor = vendors.at(static_cast<size_t>(card.vendor));
    std::string name =
        card.vendor == Vendor::Nvidia
            ? valueOf(readSmallFile(systemPath("/proc/driver/nvidia/gpus") / card.busId / "information"), "Model", ':')
            : readSmallFile(systemPath("/sys/bus/pci/devices") / card.busId / "product_name");
    for (const char* database : {"/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids"}) {
        if (name.empty()) {
            name = nameInDatabase(readSmallFile(systemPath(database)), vendor.id, card.deviceId);
        }
    }
    if (name.empty()) {
        return fmt::format("{} GPU {}:{}", vendor.name, vendor.id, card.deviceId);
    }
    return name.starts_with(vendor.name) ? name : fmt::format("{} {}", vendor.name, name);
}

} // namespace ws
