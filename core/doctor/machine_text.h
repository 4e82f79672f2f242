#pragma once

// A machine report in words, which `doctor` and the Hardware page share.

#include "doctor/machine_report.h"

namespace ws {

/// "8 cores", or "2 of 8 cores"
std::string coresText(const CpuInfo& cpu);
/// What is available, of how much, and any limit.
std::string memoryText(const CpuInfo& cpu);
/// "70.1 GB free of 85.9 GB"
std::string memoryText(const Gpu& gpu, std::optional<int64_t> freeBytes);

struct Feature {
    const char* name;
    bool isSupported;
};
std::vector<Feature> featuresOf(const Gpu& gpu);

/// One for each copy of a library, or for its absence.
struct LibraryRow {
    std::string name; ///< Empty after a library's first row
    std::string version;
    std::string remark; ///< Who would load it
    std::string source;
    fs::path path;
    bool isLoaded = false;
};
std::vector<LibraryRow> libraryRows(const MachineReport& report);

/// Captions with their values. None if there is no Python environment.
std::vector<std::pair<std::string, std::string>> pythonRows(const MachineReport& report);

/// All of it, for a terminal or a bug report.
std::string reportText(const MachineReport& report);

} // namespace ws
