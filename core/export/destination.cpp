#include "export/destination.h"

#include "base/staging.h"
#include "base/text.h"
#include "formats/folder.h"
#include "formats/folder_names.h"

namespace ws {
namespace {

/// Whether `path` is `outer` or lies inside it. Files are compared by identity, so links do not mislead.
bool isWithin(fs::path path, const fs::path& outer) {
    std::error_code absent;
    for (; path.has_relative_path(); path = path.parent_path()) {
        if (fs::equivalent(path, outer, absent)) {
            return true;
        }
    }
    return fs::equivalent(path, outer, absent);
}

} // namespace

fs::path resolvedPath(const fs::path& path) {
    // A part at a time, since ".." after a missing folder can lead back to a link.
    fs::path resolved;
    for (const fs::path& part : fs::absolute(path)) {
        std::error_code unreadable;
        const fs::path followed = fs::weakly_canonical(resolved / part, unreadable);
        resolved = unreadable ? resolved / part : followed;
    }
    return resolved.has_filename() ? resolved : resolved.parent_path();
}

void requireApartFromSource(const Container& source, const fs::path& output) {
    const fs::path destination = resolvedPath(output);
    if (!isTaken(destination)) {
        return;
    }
    std::vector<fs::path> paths{source.path, source.shardIndex};
    for (const InputFilePtr& file : source.weightFiles) {
        paths.push_back(file->path());
    }
    for (const auto& side : source.sideFiles) {
        paths.push_back(side.second.source);
    }
    for (const fs::path& path : paths) {
        if (path.empty()) {
            continue;
        }
        // In the Hugging Face cache a file is a link, and both its ends must stay.
        const fs::path link = resolvedPath(fs::absolute(path).parent_path()) / path.filename();
        if (isWithin(link.lexically_normal(), destination) || isWithin(resolvedPath(path), destination)) {
            failAt(output, "it is or holds the source, which is never modified; choose another place.");
        }
    }
}

bool wouldShadowSource(const Container& source, const fs::path& output) {
    const fs::path& head = source.shardIndex.empty() ? source.weightFiles.front()->path() : source.shardIndex;
    const std::string name = head.filename().string();
    const fs::path destination = resolvedPath(output);
    return (source.isFolder || isStandardWeightsName(name)) && looksLikeWeights(destination.filename().string()) &&
           destination.parent_path() == resolvedPath(fs::absolute(head).parent_path()) &&
           isPreferredOver(destination.filename().string(), name);
}

void requireFreeSpace(const fs::path& output, int64_t bytes) {
    std::error_code unknown;
    const fs::space_info space = fs::space(output, unknown);
    // Some network file systems report no size at all.
    if (!unknown && space.capacity > 0 && space.available < static_cast<uintmax_t>(bytes)) {
        failAt(output.parent_path(),
               "the export needs {} and only {} is free; free some space or choose another place.", formatBytes(bytes),
               formatBytes(static_cast<int64_t>(space.available)));
    }
}

} // namespace ws
