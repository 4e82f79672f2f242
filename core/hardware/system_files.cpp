#include "hardware/system_files.h"

#include "base/system.h"
#include "base/text.h"

#include <algorithm>

namespace ws {

fs::path systemPath(const fs::path& path) {
    const fs::path root = environmentVariable("WEIGHTSCOPE_SYSTEM_ROOT");
    return root.empty() ? path : root / path.relative_path();
}

std::string readSmallFile(const fs::path& path) {
    constexpr uintmax_t largest = 16 << 20;
    std::error_code unreadable;
    return isFile(path) && fs::file_size(path, unreadable) <= largest ? trimmed(readSystemFile(path)) : "";
}

std::optional<int64_t> readNumber(const fs::path& path) {
    return parseSize(readSmallFile(path));
}

std::vector<fs::path> entriesOf(const fs::path& folder, const std::string& glob) {
    std::vector<fs::path> entries;
    std::error_code unreadable;
    for (fs::directory_iterator entry(folder, unreadable); entry != fs::directory_iterator();
         entry.increment(unreadable)) {
        if (matchesGlob(glob, entry->path().filename().string())) {
            entries.push_back(entry->path());
        }
    }
    std::ranges::sort(entries,
                      [](const fs::path& a, const fs::path& b) { return naturalLess(a.native(), b.native()); });
    return entries;
}

std::string trimmed(std::string_view text, std::string_view padding) {
    const size_t first = text.find_first_not_of(padding);
    return first == std::string::npos ? ""
                                      : std::string(text.substr(first, text.find_last_not_of(padding) - first + 1));
}

std::string valueOf(const std::string& text, std::string_view key, char separator) {
    for (const std::string& line : split(text, '\n')) {
        const size_t place = line.find(separator, key.size());
        if (line.starts_with(key) && place != std::string::npos && contains(" \t:=", line.substr(key.size(), 1))) {
            return trimmed(line.substr(place + 1), " \t\r'\"");
        }
    }
    return "";
}

std::vector<int64_t> versionParts(std::string_view version) {
    std::vector<int64_t> parts;
    for (const std::string& part : split(version.substr(0, version.find_first_not_of("0123456789.")), '.')) {
        if (const std::optional<int64_t> number = parseSize(part)) {
            parts.push_back(*number);
        }
    }
    return parts;
}

} // namespace ws
