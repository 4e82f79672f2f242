#include "export/destination.h"

#include "base/hub/repository.h"
#include "base/paths.h"
#include "base/staging.h"
#include "base/text.h"
#include "formats/folder.h"
#include "formats/folder_names.h"
#include "formats/model_files.h"
#include "tokenizer/tokenizer_file.h"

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

/// Both ends of a link must stay, as in the Hugging Face cache, where every file is one.
std::array<fs::path, 2> endsOfLink(const fs::path& path) {
    return {(resolvedPath(fs::absolute(path).parent_path()) / path.filename()).lexically_normal(), resolvedPath(path)};
}

/// Whether writing `destination` would replace a file that is read through `input`.
bool replacesInput(const fs::path& input, const fs::path& destination) {
    std::error_code absent;
    if (fs::equivalent(input, destination, absent)) {
        return true;
    }
    // Replacing a folder keeps all in it but the model.
    if (!isFolder(input)) {
        return isLoadedFile(input.filename()) && isWithin(input, destination);
    }
    return std::ranges::any_of(fs::directory_iterator(input, absent), [&](const fs::directory_entry& entry) {
        const std::string name = entry.path().filename().string();
        return isLoadedFile(name) && fs::equivalent(entry.path(), destination, absent);
    });
}

} // namespace

fs::path resolvedPath(const fs::path& path) {
    if (isHubAddress(path)) {
        return path;
    }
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
    paths.push_back(findTokenizerFile(source).value_or(SideFile()).source);
    std::erase(paths, fs::path());
    for (const fs::path& path : paths) {
        if (std::ranges::any_of(endsOfLink(path), [&](const fs::path& end) { return isWithin(end, destination); })) {
            failAt(output, "it is or holds the source, which is never modified; choose another place.");
        }
    }
}

void requireApartFromInputs(const std::vector<fs::path>& inputs, const fs::path& output) {
    const fs::path destination = resolvedPath(output);
    for (const fs::path& input : inputs) {
        if (!input.empty() && std::ranges::any_of(endsOfLink(input), [&](const fs::path& end) {
                return replacesInput(end, destination);
            })) {
            failAt(output, "it would replace the input {}, which is never modified; choose another place.",
                   input.string());
        }
    }
}

bool wouldShadowSource(const Container& source, const fs::path& output) {
    const fs::path& head = source.shardIndex.empty() ? source.weightFiles.front()->path() : source.shardIndex;
    const std::string name = head.filename().string();
    const fs::path destination = resolvedPath(output);
    const auto isBeside = [&](const InputFilePtr& file) {
        return destination.parent_path() == resolvedPath(fs::absolute(file->path()).parent_path());
    };
    if (!source.components.empty() && looksLikeWeights(destination.filename().string()) &&
        std::ranges::any_of(source.weightFiles, isBeside)) {
        return true;
    }
    // A run's ranks lie in folders below the one that was opened.
    if (source.format->isSplitByRank && isStandardWeightsName(destination.filename().string()) &&
        destination.parent_path() == resolvedPath(source.path)) {
        return true;
    }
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
