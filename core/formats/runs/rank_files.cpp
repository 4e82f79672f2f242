#include "formats/runs/rank_files.h"

#include "base/limits.h"
#include "base/paths.h"
#include "formats/folder_names.h"

namespace ws {
namespace {

/// Where the digits after `word` start, and how many there are.
std::pair<size_t, size_t> numberAfter(const std::string& name, std::string_view word) {
    const size_t at = std::min(name.find(word), name.size());
    const size_t first = std::min(name.find_first_not_of("_-", at + word.size()), name.size());
    return {first, std::min(name.find_first_not_of("0123456789", first), name.size()) - first};
}

} // namespace

std::optional<RankFiles> RankFiles::find(const fs::path& folder, const std::string& glob) {
    std::optional<RankFiles> files;
    for (const std::string& name : namesIn(folder)) {
        const auto [first, digits] = numberAfter(name, "rank");
        const std::optional<int64_t> rank = parseSize(name.substr(first, digits));
        if (!rank || *rank >= limits::ranks || !matchesGlob(glob, name)) {
            continue;
        }
        const RankFiles own{folder, name.substr(0, first), name.substr(first + digits), digits};
        files = files.value_or(own);
        if (files->before == own.before && files->after == own.after) {
            const auto [sizeAt, sizeDigits] = numberAfter(name, "world_size");
            const int64_t stated = std::min(parseSize(name.substr(sizeAt, sizeDigits)).value_or(0), limits::ranks);
            files->digits = std::min(files->digits, digits);
            files->count = std::max({files->count, *rank + 1, stated});
        }
    }
    return files;
}

bool RankFiles::areAllThere(Container& container) const {
    std::vector<std::string> missing;
    for (int64_t rank = 0; rank < count; ++rank) {
        if (isMissing(pathOf(rank))) {
            missing.push_back(fmt::format("rank {} ({})", rank, pathOf(rank).filename().string()));
        }
    }
    if (!missing.empty()) {
        container.damage.push_back(
            fmt::format("{}: of its {} ranks, {} {} missing; copy every node's files into this folder.",
                        folder.string(), count, listSome(missing), missing.size() == 1 ? "is" : "are"));
    }
    return missing.empty();
}

} // namespace ws
