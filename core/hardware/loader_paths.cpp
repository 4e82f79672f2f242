#include "hardware/loader_paths.h"

#include "base/link_needs.h"
#include "base/system.h"
#include "base/text.h"
#include "hardware/system_files.h"

#include <algorithm>
#include <cstring>
#include <deque>

namespace ws {
namespace {

/// glibc's cache has a header, then entries whose texts are at offsets from that header.
std::vector<fs::path> readCache(const std::string& file) {
    constexpr size_t countOffset = 20;
    constexpr size_t headerBytes = 48;
    constexpr size_t entryBytes = 24;
    constexpr size_t pathOffset = 8;
    constexpr uint32_t abiFlags = 0xff00; // None is set for a 32-bit x86 library.
    const std::string cache = file.substr(std::min(file.find("glibc-ld.so.cache1.1"), file.size()));
    const auto wordAt = [&](size_t offset) {
        uint32_t word = 0;
        if (offset + sizeof word <= cache.size()) {
            std::memcpy(&word, cache.data() + offset, sizeof word);
        }
        return word;
    };
    std::vector<fs::path> files;
    const size_t end = std::min(headerBytes + wordAt(countOffset) * entryBytes, cache.size());
    for (size_t entry = headerBytes; entry + entryBytes <= end; entry += entryBytes) {
        if (const uint32_t path = wordAt(entry + pathOffset); (wordAt(entry) & abiFlags) != 0 && path < cache.size()) {
            files.push_back(systemPath(cache.c_str() + path));
        }
    }
    return files;
}

void readConfiguration(const fs::path& file, int depth, std::vector<fs::path>& folders) {
    constexpr int deepest = 3;
    constexpr std::string_view include = "include ";
    for (const std::string& written : split(readSmallFile(file), '\n')) {
        const std::string line = trimmed(written.substr(0, written.find('#')));
        if (line.starts_with('/')) {
            folders.push_back(systemPath(line));
        } else if (line.starts_with(include) && depth < deepest) {
            const fs::path pattern = fs::path("/etc") / trimmed(line.substr(include.size()));
            for (const fs::path& included : entriesOf(systemPath(pattern.parent_path()), pattern.filename())) {
                readConfiguration(included, depth + 1, folders);
            }
        }
    }
}

fs::path findIn(const std::vector<fs::path>& folders, const std::string& soname) {
    const auto found = std::ranges::find_if(folders, [&](const fs::path& folder) { return isFile(folder / soname); });
    return found != folders.end() ? *found / soname : fs::path();
}

std::vector<fs::path> joined(std::vector<fs::path> first, const std::vector<fs::path>& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

} // namespace

fs::path LoaderPaths::find(const std::string& soname) const {
    if (fs::path found = findIn(variable, soname); !found.empty()) {
        return found;
    }
    const auto entry =
        std::ranges::find_if(cached, [&](const fs::path& file) { return file.filename() == soname && isFile(file); });
    return entry != cached.end() ? *entry : findIn(defaults, soname);
}

void LoaderPaths::load(const fs::path& library, LoadedLibraries& loaded) const {
    // Breadth first. An RPATH also serves the libraries that its owner brings in, and a RUNPATH does not.
    std::deque<std::pair<fs::path, std::vector<fs::path>>> waiting{{library, {}}};
    for (; !waiting.empty(); waiting.pop_front()) {
        const auto& [file, inherited] = waiting.front();
        const LinkNeeds needs = readLinkNeeds(file);
        const std::vector<fs::path> rpath = needs.runpath.empty() ? joined(needs.rpath, inherited) : inherited;
        const std::vector<fs::path> folders = needs.runpath.empty() ? rpath : joined(variable, needs.runpath);
        for (const std::string& soname : needs.libraries) {
            if (fs::path& path = loaded[soname]; path.empty()) {
                path = findIn(folders, soname);
                path = path.empty() ? find(soname) : path;
                waiting.emplace_back(path, rpath);
            }
        }
    }
}

LoaderPaths readLoaderPaths() {
    LoaderPaths paths;
    if (const std::string variable = environmentVariable("LD_LIBRARY_PATH"); !variable.empty()) {
        for (const std::string& folder : split(variable, ':')) {
            paths.variable.emplace_back(folder.empty() ? "." : folder);
        }
    }
    paths.cached = readCache(readSmallFile(systemPath("/etc/ld.so.cache")));
    paths.defaults = {systemPath("/usr/lib/x86_64-linux-gnu"), systemPath("/usr/lib/aarch64-linux-gnu"),
                      systemPath("/usr/lib64"), systemPath("/usr/lib")};
    readConfiguration(systemPath("/etc/ld.so.conf"), 0, paths.configured);
    return paths;
}

} // namespace ws
