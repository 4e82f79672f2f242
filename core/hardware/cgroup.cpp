#include "hardware/cgroup.h"

#include "base/checked.h"
#include "base/text.h"
#include "hardware/system_files.h"

#include <algorithm>

namespace ws {
namespace {

bool lists(const std::string& commaSeparated, const std::string& word) {
    return contains("," + commaSeparated + ",", "," + word + ",");
}

/// This process's group for a v1 controller, or for "" in v2. Lines are "4:cpu,cpuacct:/path".
fs::path ownGroup(const std::string& controller) {
    for (const std::string& line : split(readSmallFile(systemPath("/proc/self/cgroup")), '\n')) {
        const std::vector<std::string> fields = split(line, ':');
        if (fields.size() >= 3 && lists(fields[1], controller)) {
            return line.substr(fields[0].size() + fields[1].size() + 2);
        }
    }
    return {};
}

/// The folders of the group and of its ancestors, in every hierarchy that may hold the controller.
std::vector<fs::path> groupFolders(const std::string& controller) {
    std::vector<fs::path> folders;
    for (const std::string& line : split(readSmallFile(systemPath("/proc/self/mountinfo")), '\n')) {
        const bool isUnified = contains(line, " - cgroup2 ");
        if (!isUnified && !contains(line, " - cgroup ")) {
            continue;
        }
        const std::vector<std::string> fields = split(line, ' ');
        if (fields.size() < 5 || (!isUnified && !lists(fields.back(), controller))) {
            continue;
        }
        // A container's mount shows only a subtree, whose root is the fourth field.
        folders.push_back(systemPath(fields[4]));
        for (const fs::path& part : ownGroup(isUnified ? "" : controller).lexically_relative(fields[3])) {
            if (part == "." || part == "..") {
                break;
            }
            folders.push_back(folders.back() / part);
        }
    }
    return folders;
}

int64_t coresOf(const fs::path& folder) {
    const std::vector<std::string> unified = split(readSmallFile(folder / "cpu.max"), ' ');
    const bool isUnified = unified.size() == 2;
    const int64_t quota = (isUnified ? parseSize(unified[0]) : readNumber(folder / "cpu.cfs_quota_us")).value_or(0);
    const int64_t period = (isUnified ? parseSize(unified[1]) : readNumber(folder / "cpu.cfs_period_us")).value_or(0);
    return quota > 0 && period > 0 ? ceilDiv(quota, period) : unlimited;
}

CgroupMemory memoryOf(const fs::path& folder) {
    const bool isUnified = isFile(folder / "memory.max");
    const std::optional<int64_t> limit = readNumber(folder / (isUnified ? "memory.max" : "memory.limit_in_bytes"));
    if (!limit) {
        return {};
    }
    int64_t used = readNumber(folder / (isUnified ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
    const std::string statistics = readSmallFile(folder / "memory.stat");
    for (const std::string cached : {"active_file", "inactive_file"}) {
        used -= std::min(used, parseSize(valueOf(statistics, isUnified ? cached : "total_" + cached, ' ')).value_or(0));
    }
    return {*limit, std::max<int64_t>(*limit - used, 0)};
}

} // namespace

int64_t cgroupCores() {
    int64_t cores = unlimited;
    for (const fs::path& folder : groupFolders("cpu")) {
        cores = std::min(cores, coresOf(folder));
    }
    return cores;
}

CgroupMemory cgroupMemory() {
    CgroupMemory tightest;
    for (const fs::path& folder : groupFolders("memory")) {
        const CgroupMemory memory = memoryOf(folder);
        tightest = {std::min(tightest.limitBytes, memory.limitBytes),
                    std::min(tightest.availableBytes, memory.availableBytes)};
    }
    return tightest;
}

} // namespace ws
